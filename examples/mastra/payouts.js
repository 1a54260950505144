// Pays each invoice that a reviewer approves: node payouts.js RUN_ID REQUESTER
// Stop it at any point, and run it again with the same RUN_ID.

import { appendFileSync } from "node:fs";

import { Mastra } from "@mastra/core";
import { createStep, createWorkflow } from "@mastra/core/workflows";
import { LibSQLStore } from "@mastra/libsql";
import { z } from "zod";

import { Bridge } from "./bridge.js";
import { gated } from "./gated.js";

process.env.MASTRA_TELEMETRY_DISABLED = "1";

const invoice = z.object({ invoice: z.string(), amount: z.number() });

const pay = createStep(
  gated({
    id: "pay",
    inputSchema: invoice,
    outputSchema: z.string(),
    resumeSchema: z.object({ approved: z.boolean() }),
    async execute({ inputData, resumeData, suspend, redeem }) {
      if (!resumeData) {
        const connectors = [{ connector: "pay", arguments: inputData }];
        return suspend({ title: `Pay ${inputData.invoice}`, ...inputData, connectors });
      }
      if (!resumeData.approved) return "declined";
      await redeem("pay", inputData);
      appendFileSync("payments.log", `${inputData.invoice} ${inputData.amount}\n`);
      return "paid";
    },
  }),
);

const payouts = createWorkflow({
  id: "payouts",
  inputSchema: z.array(invoice),
  outputSchema: z.array(z.string()),
})
  .foreach(pay, { concurrency: 10 })
  .commit();

const [runId, requestedBy] = process.argv.slice(2);
if (!requestedBy) {
  console.error("Usage: node payouts.js RUN_ID REQUESTER");
  process.exit(2);
}
const storage = new LibSQLStore({ id: "example", url: "file:mastra.db" });
const mastra = new Mastra({ workflows: { payouts }, storage });
const bridge = new Bridge(mastra, payouts);

const stored = await payouts.getWorkflowRunById(runId);
if (!stored || stored.status === "pending") {
  const inputData = [
    { invoice: "SAMPLE-1", amount: 120 },
    { invoice: "SAMPLE-2", amount: 4800 },
  ];
  await (await payouts.createRun({ runId })).start({ inputData });
}
const { status, result, error } = await bridge.finish(runId, { requestedBy });
console.log(JSON.stringify({ status, result, error: error?.message }));
process.exit(status === "success" ? 0 : 1);
