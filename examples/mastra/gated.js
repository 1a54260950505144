// A step that takes its answers from Countersign, and from nowhere else.
//
// Mastra cannot tie a resume to one suspension: a repeated resume answers the step's next question,
// and one with no index answers every item of a foreach. So each suspension gets a random ID, which
// Mastra stores with it, and the step is shown only the decision that was made for that ID.

import { AsyncLocalStorage } from "node:async_hooks";
import { createHash, randomUUID } from "node:crypto";

import { standardSchemaToJSONSchema, toStandardSchema } from "@mastra/core/schema";

import { checkExact } from "./json.js";
import { split } from "./terms.js";

export const MARK = "__countersign";

/** Set by the bridge while it drives a run: `{ countersign, waits, restarting }`. */
export const drive = new AsyncLocalStorage();

/** Wrap what you would pass to `createStep`. Its `execute` also gets `redeem` and `grantToken`. */
export function gated({ resumeSchema, suspendSchema, execute, ...step }) {
  const responseSchema =
    resumeSchema && standardSchemaToJSONSchema(toStandardSchema(resumeSchema), { io: "input" });

  return {
    ...step,
    async execute(context) {
      const input = digest([step.id, context.inputData]);
      const hold = (payload) => context.suspend(payload, { resumeLabel: payload[MARK].id });
      const suspend = async (given) => {
        const asked = await parse(suspendSchema, given);
        const isObject = asked?.constructor === Object;
        const payload = isObject ? asked : { question: asked };
        checkExact(payload); // Mastra stores it as JSON.
        const { request, terms } = split(payload);
        const mark = { id: randomUUID(), input, request };
        mark.terms = { title: step.id, responseSchema, ...terms };
        return hold({ title: step.id, responseSchema, ...payload, [MARK]: mark });
      };
      const run = (extra) => execute({ ...context, suspend, ...extra });

      // Inside a foreach, Mastra may hand one item the suspendData of another.
      const stored = context.suspendData?.[MARK]?.input === input ? context.suspendData : undefined;
      const wait = claim(input, stored, context.resumeData);
      if (!wait) {
        if (stored && context.resumeData !== undefined) return hold(stored);
        return run({ resumeData: undefined, suspendData: undefined, ...redeemer() });
      }
      if (wait.answer === undefined) return hold(wait.payload);
      try {
        const resumeData = await parse(resumeSchema, wait.answer);
        return await run({ resumeData, suspendData: wait.payload, ...redeemer(wait.approval) });
      } catch (error) {
        wait.claimed = false; // Mastra may retry the step.
        throw error;
      }
    },
  };
}

/** The suspension that this execution continues. Each is continued at most once a drive. */
function claim(input, stored, resumeData) {
  const { waits = [], restarting } = drive.getStore() ?? {};
  const open = waits.filter((wait) => !wait.claimed && wait.payload[MARK].input === input);
  const own = open.find((wait) => wait.id === stored?.[MARK].id);
  // After a crash Mastra runs the step again, not always with what it had been given.
  const wait = restarting ? (own ?? open[0]) : own?.id === resumeData?.[MARK] ? own : undefined;
  if (wait) wait.claimed = true;
  return wait;
}

function redeemer(approval) {
  let calls = 0;
  const tokens = new Map();

  /** Resolves to an idempotency key if the call may now be made, and otherwise throws. */
  const redeem = async (connector, args = {}, { idempotent = false } = {}) => {
    if (!approval) throw new Error(`${connector} has no grant: this step has not been approved.`);
    checkExact(args, { bigInts: true });
    const key = digest([approval.suspensionId, calls++]);
    const grants = approval.connectors.filter((entry) => (entry.connector ?? entry) === connector);
    // Under a key that nobody else knows, a replay is only our own request, whose reply was lost.
    // But with a second grant to hand, such a key would let a repeated call spend that one.
    const isPrivate = !idempotent && grants.length <= 1;
    const { countersign } = drive.getStore();
    const sent = isPrivate ? randomUUID() : key;
    const { replayed, token } = await countersign.redeem(approval, connector, args, sent);
    if (replayed && !isPrivate && !idempotent) {
      throw new Error(`${connector} has no grant: an earlier attempt may have made the call.`);
    }
    tokens.set(key, token);
    return key;
  };

  /** The JWT that proves the grant of the call for which `redeem` gave `key`. */
  const grantToken = (key) => {
    if (!tokens.has(key)) throw new Error("grantToken takes the key that redeem resolved to.");
    if (tokens.get(key)) return tokens.get(key);
    throw new Error("This call has no grant token: it has expired, or the server issues none.");
  };

  return { redeem, grantToken };
}

async function parse(schema, value) {
  if (!schema) return value;
  const { issues, value: parsed } = await toStandardSchema(schema)["~standard"].validate(value);
  if (issues) throw new Error(issues.map((issue) => issue.message).join(" "));
  return parsed;
}

function digest(value) {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex");
}
