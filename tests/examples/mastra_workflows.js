// Real workflows on LibSQL, copied beside the bridge: node mastra_workflows.js NAME RUN_ID [stray]

import { appendFileSync } from "node:fs";

import { Mastra } from "@mastra/core";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { LibSQLStore } from "@mastra/libsql";
import { z } from "zod";

import { Bridge } from "./bridge.js";
import { gated } from "./gated.js";

const [name, runId, stray] = process.argv.slice(2);
const anything = { inputSchema: z.any(), outputSchema: z.any() };
const resumeSchema = z.object({ approved: z.boolean() });

function effect(...what) {
  appendFileSync("effects.log", `${JSON.stringify(what)}\n`);
  if (process.env.DIE_AT === "effect") process.kill(process.pid, "SIGKILL");
}

/** Asks under each of `titles(input)` in turn, and pays for each one that is approved. */
function payer(id, titles = () => [id], { idempotent } = {}) {
  async function execute({ inputData, resumeData, suspendData, suspend, redeem, grantToken }) {
    const questions = titles(inputData);
    if (resumeData?.approved) {
      const key = await redeem("pay", { to: suspendData.title }, { idempotent });
      effect(...(idempotent ? [key, grantToken(key)] : [suspendData.title]));
    }
    const title = questions[resumeData ? questions.indexOf(suspendData.title) + 1 : 0];
    if (!title) return resumeData.approved;
    return suspend({ title, connectors: [{ connector: "pay", arguments: { to: title } }] });
  }
  return createStep(gated({ id, ...anything, resumeSchema, execute }));
}

const trusting = createStep(
  gated({
    id: "Go?",
    ...anything,
    execute: async ({ resumeData, suspend }) => (resumeData ? effect("went") : suspend()),
  }),
);
/** Suspends with PAYLOAD, a JavaScript expression, and redeems with its answer. */
const asking = createStep(
  gated({
    id: "Ask",
    ...anything,
    async execute({ resumeData, suspend, redeem }) {
      if (!resumeData) return suspend(eval(`(${process.env.PAYLOAD})`));
      await redeem("pay", { amount: resumeData.amount });
      effect(String(resumeData.amount));
    },
  }),
);
const each = payer("each", (item) => [item]);
const items = async () => ["A", "B", "C"];
const flow = (id = "payouts") => createWorkflow({ id, ...anything });

const workflow = {
  resuspend: () => flow().then(payer("review", () => ["First", "Second"])),
  idempotent: () => flow().then(payer("First", undefined, { idempotent: true })),
  asking: () => flow().then(asking),
  trusting: () => flow().then(trusting),
  loop: () => flow().dowhile(payer("Again"), async ({ inputData }) => inputData),
  parallel: () => flow().parallel([payer("A"), payer("B"), payer("C")]),
  nested: () => flow().then(flow("inner").parallel([payer("A"), payer("B"), payer("C")]).commit()),
  foreach: () => flow().map(items).foreach(each, { concurrency: 3 }),
  "foreach-in-nested": () =>
    flow().then(flow("inner").map(items).foreach(each, { concurrency: 3 }).commit()),
  "nested-in-foreach": () =>
    flow().map(items).foreach(flow("inner").then(each).commit(), { concurrency: 3 }),
  twins: () => flow().map(async () => ["A", "A", "A"]).foreach(each, { concurrency: 2 }),
}[name]().commit();

const storage = new LibSQLStore({ id: "tests", url: "file:mastra.db" });
const mastra = new Mastra({ workflows: { workflow }, storage, logger: false });

if (!(await workflow.getWorkflowRunById(runId))) {
  await (await workflow.createRun({ runId })).start({ inputData: true });
}
if (stray) {
  // What a careless webhook handler would do: no index, and no check of what is being asked.
  const run = await workflow.createRun({ runId });
  await run.resume({ step: stray, resumeData: { approved: true } });
}
const { status, result } = await new Bridge(mastra, workflow).finish(runId, {
  requestedBy: "author",
});
console.log(JSON.stringify({ status, result }));
process.exit(0);
