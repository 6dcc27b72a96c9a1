// What a run's events have told, and its journal does not hold yet: calls in flight, and text as it streams.

import { tokensOf } from "../format.js";

const KEPT_NOTICES = 5;
const RETRY = /Trying again in [\d.]+ s\.$/;

export class Live {
  #merged = null;

  constructor() {
    this.reset();
  }

  reset() {
    this.steps = new Map();
    this.texts = new Map();
    this.states = new Map();
    this.notices = [];
    this.calls = new Map();
    this.answerStep = this.workingStep = null;
    this.spoken = "";
    this.isElsewhere = false;
  }

  get answer() {
    return this.texts.get(this.answerStep) ?? "";
  }

  get working() {
    return this.texts.get(this.workingStep) ?? "";
  }

  /** Returns whether the journal is likely to have grown. */
  hear({ kind, step = "", agent, text = "", data = {}, at, replayed }) {
    const begin = (stepKind, name, preview) =>
      !replayed &&
      this.steps.set(step, {
        key: step,
        kind: stepKind,
        name,
        agent,
        status: "running",
        at,
        tokens: 0,
        preview: preview.slice(0, 100),
        isLive: true,
      });
    const end = (status) => {
      const row = this.steps.get(step);
      if (row) Object.assign(row, { status, seconds: at - row.at, tokens: tokensOf(data.usage) });
    };
    this.#listen({ kind, step, data, at, replayed });
    switch (kind) {
      case "text":
      case "aside":
        this.texts.set(step, (this.texts.get(step) ?? "") + text);
        this[kind === "text" ? "answerStep" : "workingStep"] = step;
        if (kind === "aside" && this.answerStep === step) this.answerStep = null;
        return false;
      case "retract":
        this.texts.delete(step);
        return false;
      case "speak":
        this.spoken = text;
        return false;
      case "state":
        this.states.set(step, { ...this.states.get(step), ...data });
        return false;
      case "turn":
        this.#addTurn(step, { ...data, text });
        return false;
      case "notice":
      case "warning":
        this.notices = [...this.notices, { text, step, isPassing: RETRY.test(text) }].slice(-KEPT_NOTICES);
        return false;
      case "progress":
        this.isElsewhere = true;
        break;
      case "reset":
        this.reset();
        break;
      case "agent_start":
        begin("agent", agent, text);
        break;
      case "model_start":
        begin("model", data.role || data.model, "");
        break;
      case "tool_start":
        begin(
          "tool",
          data.tool,
          Object.values(data.arguments ?? {})
            .map((value) => JSON.stringify(value))
            .join(", "),
        );
        break;
      case "agent_end":
        end(data.status);
        break;
      case "model_end":
        end(data.error ? "failed" : "done");
        break;
      case "tool_end":
        end(data.is_error ? "failed" : "done");
        break;
    }
    this.#merged = null;
    return true;
  }

  /** Keeps the model calls under way, each with the time at which it was last heard from. */
  #listen({ kind, step, data, at, replayed }) {
    if (kind === "model_start" && !replayed) this.calls.set(step, { model: data.model, at });
    else if (kind === "notice") this.calls.delete(step); // it is fetching its weights, and is best left to finish
    else if (this.calls.has(step)) this.calls.get(step).at = at;
    if (kind !== "model_end" && kind !== "agent_end") return;
    const isOver = (key) => !step || key === step || key.startsWith(`${step}.`);
    for (const key of this.calls.keys()) if (isOver(key)) this.calls.delete(key);
    this.notices = this.notices.filter((notice) => !(notice.isPassing && isOver(notice.step)));
  }

  #addTurn(step, turn) {
    const state = this.states.get(step) ?? {};
    this.states.set(step, { ...state, turns: [...(state.turns ?? []), turn] });
  }

  /** The stored steps and the live ones, in the order of the tree. */
  merge(run) {
    if (this.#merged?.run !== run) this.#merged = { run, rows: this.#mergeWith(run) };
    return this.#merged.rows;
  }

  #mergeWith(run) {
    for (const { key } of run.steps) this.steps.delete(key);
    if (!this.steps.size || !run.active) return run.steps;
    const added = [...this.steps.values()].map((row) => ({
      ...row,
      start: Math.max(0, run.seconds + row.at - run.as_of),
    }));
    return [...run.steps, ...added].sort((a, b) => compareKeys(a.key, b.key));
  }
}

function compareKeys(first, second) {
  const [a, b] = [first, second].map((key) => (key ? key.split(".") : []));
  const place = a.findIndex((part, index) => part !== b[index]);
  if (place < 0 || place >= b.length) return a.length - b.length;
  return a[place] - b[place] || (a[place] < b[place] ? -1 : 1);
}
