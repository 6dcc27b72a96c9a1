// One turn: the user's message, and what its run has done and said. The journal has all but the text being written.

import { api, follow, post, runPath } from "../api.js";
import { h, perFrame, refill, sleep } from "../dom.js";
import { cost, duration } from "../format.js";
import { markdown } from "../markdown.js";
import { showRequests } from "../requests.js";
import { action, runLink, tone } from "../widgets.js";
import { entry, message } from "./entries.js";

const SHORTEST_PAUSE = 150;
const LONG_SILENCE = 20;
const PASSING = ["text", "aside", "retract", "state", "turn", "speak"];
const THOUGHT = /^\s*<think(?:ing)?>.*?(?:<\/think(?:ing)?>|$)/is;

export class Turn {
  #asked = h("div");
  #entries = h("div.stack.tight");
  #requests = h("div.stack");
  #answer = h("div.prose.stack.reply");
  #activity = h("p.activity.faint");
  #late = h("div.stack.tight");
  #outcome = h("div");
  #footer = h("footer.row.faint.small");
  #written = { step: null, text: "" };
  #doing = "";
  #heardAt = Date.now();
  #images = [];
  #loads = 0;
  #isFollowing = false;
  #isStale = false;
  #isCatchingUp = false;

  constructor(id, signal, listeners) {
    Object.assign(this, { id, signal, listeners, redraw: perFrame(() => this.#draw()) });
    const parts = [this.#entries, this.#requests, this.#answer, this.#activity, this.#late, this.#outcome];
    this.element = h("article.exchange.stack", { "aria-label": "Turn" }, this.#asked, parts, this.#footer);
  }

  /** Reads the run again, unless it is at rest and the session's list shows no change. */
  async update(updated, isLatest) {
    const isOpen = !this.run || ["running", "waiting"].includes(this.run.status) || this.#awaitsFollowUp;
    this.isLatest = isLatest;
    if (isOpen || updated !== this.updated) await this.#load();
    this.updated = updated;
    this.#draw();
  }

  async steer(verb) {
    await post(`${runPath(this.id)}/${verb}`);
    dispatchEvent(new Event("inboxchange"));
    await this.#load();
    this.listeners.onStopped();
  }

  /** The longer a load takes, the longer the pause after it. */
  async catchUp() {
    this.#isStale = true;
    if (this.#isCatchingUp) return;
    this.#isCatchingUp = true;
    while (this.#isStale && !this.signal.aborted) {
      this.#isStale = false;
      const began = performance.now();
      await this.#load().catch(() => {});
      await sleep(Math.max(SHORTEST_PAUSE, 3 * (performance.now() - began)));
    }
    this.#isCatchingUp = false;
  }

  get #awaitsFollowUp() {
    const { unread, follow_up: next, status } = this.run;
    return unread.length > 0 && !next && !["failed", "cancelled"].includes(status);
  }

  async #load() {
    const { signal } = this;
    const load = ++this.#loads;
    const run = await api(runPath(this.id), { query: { turn: true }, signal });
    if (run.turn.images > this.#images.length) this.#images = await api(`${runPath(this.id)}/images`, { signal });
    if (load !== this.#loads && this.run) return;
    this.run = run;
    if (run.status === "running" && !this.#isFollowing) this.#follow();
    this.#draw();
    this.listeners.onChange();
  }

  async #follow() {
    this.#isFollowing = true;
    this.#hear({ kind: "reset" });
    await follow(this.id, { signal: this.signal, onEvent: (event) => this.#hear(event), onTrouble: () => {} });
    this.#isFollowing = false;
    if (!this.signal.aborted) this.listeners.onStopped();
  }

  #hear({ kind, step, agent, text, data, replayed }) {
    const written = this.#written;
    this.#heardAt = Date.now();
    if (kind === "text") this.#written = { step, text: (written.step === step ? written.text : "") + text };
    else if (kind === "reset" || (kind === "retract" && written.step === step)) this.#written = { text: "" };
    if (["speak", "notice", "warning"].includes(kind)) this.#doing = text;
    else if (kind === "reset" || (kind === "tool_start" && !replayed)) this.#doing = "";
    else if (kind === "model_start") this.#doing = agent === this.run.agent ? "" : `${agent} is writing…`;
    // What a model said beside its calls stays in view while the journal is being read.
    if (kind === "model_end" && data.calls?.length && text.trim() && !replayed) this.#remark(step, text);
    if (!PASSING.includes(kind)) this.catchUp();
    this.redraw();
  }

  #remark(key, text) {
    const { entries } = this.run.turn;
    if (!entries.some((each) => each.key === key)) entries.push({ kind: "remark", key, text });
  }

  #draw() {
    const { run, id } = this;
    const { status, active, turn } = run;
    this.element.ariaBusy = active;
    refill(this.#asked, [id], () => message(run.task, { files: turn.files, images: this.#images }));
    this.#drawEntries();
    this.#drawRequests();
    const written = this.#written.text.replace(THOUGHT, "").trimStart();
    // The text of a run that was stopped is a draft, which may be no more than a tool's output.
    const text = { running: written, cancelled: written, waiting: "", failed: "" }[status] ?? run.text;
    refill(this.#answer, text, markdown);
    refill(this.#activity, active && !run.pending.length && this.#progress(Boolean(text)), (words) => words);
    const late = [...new Set([...(run.follow_up ? [] : run.unread), ...turn.queued])];
    const note = ["running", "waiting"].includes(status) || this.#awaitsFollowUp ? "Not read yet" : "Not read";
    refill(this.#late, [late, note], () => late.map((each) => message(each, { note })));
    refill(this.#outcome, [status, active, run.reason, this.isLatest], () => this.#ending());
    refill(this.#footer, [status, active], () => this.#about());
  }

  #progress(isWriting) {
    const silent = Math.floor((Date.now() - this.#heardAt) / 1000);
    const silence = silent >= LONG_SILENCE && `Nothing new for ${duration(silent)}. You can stop, and then go on.`;
    return [this.#doing, silence].filter(Boolean).join(" ") || (isWriting ? "" : "Working…");
  }

  /** Each entry keeps its element, so a call that is unfolded or has the focus stays so. */
  #drawEntries() {
    const list = this.#entries;
    const entries = this.run.turn.entries.filter(({ status }) => status !== "waiting");
    const held = new Map([...list.children].map((element) => [element.dataset.key, element]));
    entries.forEach((each, place) => {
      const element = held.get(each.key) ?? h("div", { "data-key": each.key });
      refill(element, each, () => entry(each, this.run.agent));
      if (list.children[place] !== element) list.insertBefore(element, list.children[place] ?? null);
    });
    while (list.children.length > entries.length) list.lastChild.remove();
    list.hidden = !entries.length;
  }

  /** Once nothing is left to decide, the calls' own rows say what was decided. A refused decision stays in view. */
  #drawRequests() {
    const { pending } = this.run;
    const settled = ".closed:not(:has(.refused))";
    const onDecided = async () => {
      await this.#load();
      if (document.activeElement === document.body) this.listeners.onSettled();
    };
    if (!pending.length) for (const card of this.#requests.querySelectorAll(settled)) card.remove();
    const entries = pending.map((request) => ({ run_id: this.id, pending: request }));
    showRequests(this.#requests, entries, onDecided);
  }

  #ending() {
    const { status, active, reason, text } = this.run;
    if (active || status === "waiting" || (status === "done" && text)) return null;
    const [words, verb] = {
      running: ["No process is working on this turn.", "Go on"],
      cancelled: ["Stopped.", "Go on"],
      failed: [reason, "Try again"],
      done: ["There was no answer."],
    }[status] ?? [reason];
    const resume = action(() => this.steer("resume").then(this.listeners.onSettled));
    return h(
      `div.callout.row.spread.${tone(status === "running" ? "stalled" : status === "done" ? "" : status)}`,
      h("span", words),
      verb && this.isLatest && h("button.small", { onclick: resume }, verb),
    );
  }

  #about() {
    const { status, agent, seconds, usage } = this.run;
    const facts = status === "running" ? [agent] : [agent, duration(seconds), usage.usd > 0 && cost(usage)];
    return [
      h("span", facts.filter(Boolean).join(" · ")),
      h("a", { href: runLink(this.id) }, "View run"),
      status === "waiting" && h("button.link", { onclick: action(() => this.steer("cancel")) }, "Stop this turn"),
    ];
  }
}
