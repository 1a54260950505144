// The few calls of Countersign's REST API that the bridge needs. Each is safe to repeat.

import { setTimeout as sleep } from "node:timers/promises";

import { parse, stringify } from "./json.js";

export class Refused extends Error {
  constructor({ detail, code }) {
    super(detail);
    this.code = code;
  }
}

export class Countersign {
  #base;
  #headers;
  #knowsTerms = false;

  /** A failed request is repeated for up to `patience` seconds. */
  constructor({
    url = process.env.COUNTERSIGN_URL,
    token = process.env.COUNTERSIGN_TOKEN,
    patience = 120,
  } = {}) {
    if (!/^https?:\/\/[^@\s]+$/i.test(url?.trim() ?? "")) {
      throw new Error("Set COUNTERSIGN_URL to the server's address.");
    }
    // Checked here, because fetch would quote a malformed header in its error.
    if (!/^[!-~]+$/.test(token?.trim() ?? "")) {
      throw new Error("Set COUNTERSIGN_TOKEN to an API token.");
    }
    this.#base = `${url.trim().replace(/(\/api\/v1)?\/*$/, "")}/api/v1`;
    this.#headers = { Authorization: `Bearer ${token.trim()}`, "Content-Type": "application/json" };
    this.patience = patience;
  }

  /** The approvals of the run's current gates. */
  async report(workflow, runId, summary) {
    if (summary.suspendTerms && !this.#knowsTerms) await this.#checkServer();
    return (await this.#send("PUT", `${runPath(workflow, runId)}/summary`, summary)).approvals;
  }

  run(workflow, runId) {
    return this.#send("GET", runPath(workflow, runId));
  }

  /** The approval once it is closed, or as it stands after about `seconds`. */
  async wait(approval, seconds) {
    const pause = sleep(1000); // A busy server answers at once.
    const latest = await this.#send("GET", `/approvals/${approval.id}?wait=${seconds}`);
    if (latest.status === "pending") await pause;
    return latest;
  }

  /** Resolves to `{ replayed, token }`. Throws if no grant allows the call. */
  async redeem(approval, connector, args, idempotencyKey) {
    const { id, suspendedAt, resumeCount } = approval;
    const body = { connector, arguments: args, suspendedAt, resumeCount, idempotencyKey };
    for (let isFirst = true; ; isFirst = false) {
      try {
        return await this.#send("POST", `/approvals/${id}/redeem`, body);
      } catch (error) {
        // After a restore, an operator has to release it. Throwing would fail the run for good.
        if (error.code !== "call_held") throw error;
        if (isFirst) console.error(error.message);
        await sleep(2000);
      }
    }
  }

  /** A server ignores the fields that it does not know, and so would drop a quorum or a bar. */
  async #checkServer() {
    const { components } = await this.#send("GET", "/openapi.json");
    this.#knowsTerms = "suspendTerms" in components.schemas.Report.properties;
    if (!this.#knowsTerms) {
      throw new Error("The server would ignore this bridge's terms. Upgrade the server first.");
    }
  }

  async #send(method, path, content) {
    const body = stringify(content);
    const giveUp = Date.now() + this.patience * 1000;
    for (let pause = 250; ; pause = Math.min(pause * 2, 5000)) {
      let reply, parsed, cause;
      try {
        reply = await fetch(this.#base + path, {
          method,
          body,
          headers: this.#headers,
          redirect: "error",
          signal: AbortSignal.timeout(60_000),
        });
        parsed = parse(await reply.text());
      } catch (error) {
        cause = error;
      }
      if (parsed && reply.ok) return parsed;
      if (parsed && reply.status < 500 && reply.status !== 429) throw new Refused(parsed);
      if (Date.now() >= giveUp) {
        const why = reply ? `HTTP ${reply.status}` : (cause.cause ?? cause).message;
        throw new Error(`Cannot reach Countersign at ${this.#base}: ${why}.`);
      }
      await sleep(Math.max(pause, 1000 * Number(reply?.headers.get("Retry-After")) || 0));
    }
  }
}

/** An ID with slashes ends with `/-`, and `~` guards each part that a proxy would drop. */
function runPath(workflow, runId) {
  const guard = (part) => (/^\.{0,2}$|^~/.test(part) ? `~${part}` : part);
  const parts = runId.includes("/") ? [...runId.split("/").map(guard), "-"] : [runId];
  return `/workflows/${segment(workflow)}/runs/${parts.map(segment).join("/")}`;
}

function segment(name) {
  if (/^\.{0,2}$|\//.test(name)) {
    throw new Error(`"${name}" is empty or only dots, or is a workflow's name with a slash.`);
  }
  return encodeURIComponent(name);
}
