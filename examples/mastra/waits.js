// Finding every suspension of a run in Mastra's storage. A run's result names only one of them for
// each nested workflow or foreach.

import { MARK } from "./gated.js";

export async function loadRun(store, workflowName, runId) {
  const run = await store.getWorkflowRunById({ workflowName, runId });
  if (!run) throw new Error(`Mastra has stored no run ${runId} of ${workflowName}.`);
  const snapshot = typeof run.snapshot === "string" ? JSON.parse(run.snapshot) : run.snapshot;
  return { ...snapshot, workflowName, runId, updatedAt: run.updatedAt };
}

/**
 * Each wait has its `id` and `payload`, the `path` that Countersign knows it by, the `step` and
 * outermost `forEachIndex` that Mastra resumes it by, and the nested `runs` along that step. A step
 * that is `running` with a payload was resumed, and its process has not finished or has died.
 */
export async function waitsOf(store, run) {
  const waits = [];
  for (const [stepId, result] of Object.entries(run.context)) {
    if (["input", "__state"].includes(stepId) || !isWaiting(result)) continue;
    const items = result.suspendPayload.__workflow_meta?.foreachOutput;
    // A nested workflow copies the items of a foreach inside it, and adds its own runId and path.
    const isForeach = items && foreachIds(run.serializedStepGraph).includes(stepId);
    for (const [index, item] of isForeach ? items.entries() : [[undefined, result]]) {
      if (!isWaiting(item)) continue;
      const here = index === undefined ? [stepId] : [stepId, String(index)];
      for (const inner of await waitsIn(store, stepId, item.suspendPayload)) {
        const path = [...here, ...inner.path];
        const [step, runs] = [[stepId, ...inner.step], [run, ...inner.runs]];
        waits.push({ ...inner, path, step, runs, forEachIndex: index });
      }
    }
  }
  return waits;
}

/** Restarting one branch of a parallel or branch block makes Mastra forget that the others wait. */
export async function makeResumable(store, { step, runs }) {
  for (const [depth, { workflowName, runId, ...run }] of runs.entries()) {
    const stepId = step[depth];
    if (run.suspendedPaths[stepId]) continue;
    for (const [block, { steps = [] }] of run.serializedStepGraph.entries()) {
      const branch = steps.findIndex((entry) => idOf(entry) === stepId);
      if (branch < 0) continue;
      const suspendedPaths = { ...run.suspendedPaths, [stepId]: [block, branch] };
      const opts = { status: "suspended", expectedStatus: "suspended", suspendedPaths };
      await store.updateWorkflowState({ workflowName, runId, opts });
    }
  }
}

async function waitsIn(store, stepId, { __workflow_meta: meta, ...payload }) {
  if (meta?.runId) return waitsOf(store, await loadRun(store, stepId, meta.runId));
  if (!payload[MARK]) throw new Error(`The step ${stepId} suspends, so wrap it in gated().`);
  return [{ id: payload[MARK].id, payload, path: [payload[MARK].id], step: [], runs: [] }];
}

function isWaiting(result) {
  if (result?.status !== "suspended") return result?.status === "running" && result.suspendPayload;
  result.suspendPayload ??= {};
  return true;
}

function foreachIds(graph) {
  return graph.filter(({ type }) => type === "foreach").map(({ step }) => idOf(step));
}

function idOf(entry) {
  return entry.step?.id ?? entry.id;
}
