// One run, live or stored.

import { api, runPath } from "../api.js";
import { chatLink } from "../chat/conversations.js";
import { every, h, perFrame, refill } from "../dom.js";
import { drawing } from "../drawings/index.js";
import { decisionList, showRequests } from "../requests.js";
import { actionFacts, offerFork, runActions } from "../run/actions.js";
import { filesCard } from "../run/files.js";
import { inspect, unloaded } from "../run/inspector.js";
import { meters } from "../run/meters.js";
import { silenceNotice } from "../run/silence.js";
import { StepTree } from "../run/steps.js";
import { Watcher } from "../run/watcher.js";
import { action, badge, page, runLink, tag, tone, when } from "../widgets.js";

export async function runPage({ name: id, query, signal }) {
  const view = new RunView(id, query.get("step"), signal);
  await view.watcher.open();
  view.draw();
  every(250, signal, async () => view.watcher.run.active && view.drawClock());
  return view.element;
}

class RunView {
  about = h("div.row.faint.small");
  actions = h("div.row");
  title = h("h1.run-title");
  callouts = h("div.stack.tight", { role: "status" });
  requests = h("div.stack");
  meters = h("section.card.meters", { "aria-label": "Spending" });
  answer = h("section.card.stack.tight", { "aria-label": "Answer" });
  decisions = h("section.card.stack", { "aria-label": "Decisions" });
  drawing = h("section.card.stack", { "aria-label": "Working" });
  inspector = h("section.card.stack.inspector", { "aria-label": "Selected step", tabindex: 0 });
  files = h("section.card.stack.tight", { "aria-label": "Files" });
  preview = h("div.stack.tight.preview");
  nested = h("section.card.stack", { "aria-label": "Working of the selected agent" });
  rows = [];
  detail = null;

  constructor(id, linkedStep, signal) {
    const redraw = perFrame(() => signal.aborted || this.draw());
    Object.assign(this, {
      id,
      linkedStep,
      signal,
      redraw,
      watcher: new Watcher(id, signal, redraw),
      tree: new StepTree((key) => this.select(key)),
    });
    this.silence = silenceNotice(this.watcher);
    const header = h("header.heading", h("div.stack.tight", this.title, this.about), this.actions);
    this.trace = h("div.trace", this.tree.element, this.inspector);
    this.element = page(
      "full",
      header,
      this.requests,
      this.callouts,
      this.silence.element,
      this.meters,
      this.answer,
      this.decisions,
      this.drawing,
      this.trace,
      this.nested,
      this.files,
    );
  }

  select(key) {
    if (this.signal.aborted) return;
    history.replaceState(null, "", `${runLink(this.id)}?step=${encodeURIComponent(key)}`);
    this.inspector.scrollTop = 0;
    this.redraw();
  }

  draw() {
    const { id, watcher } = this;
    const { run, live, files } = watcher;
    const { status, active } = run;
    const reload = () => watcher.load();
    document.title = `${run.task.slice(0, 60) || id} · Patternry`;
    refill(this.title, run.task || id, (task) => task);
    refill(this.about, [status, active, run.follow_up], () => about(run));
    refill(this.actions, actionFacts(run), (facts) => runActions(facts, reload, this.signal));
    refill(this.callouts, callouts(watcher), (list) => list.map(([kind, text]) => h(`p.callout.${kind}`, text)));
    showRequests(
      this.requests,
      run.pending.map((pending) => ({ run_id: id, pending })),
      reload,
    );
    refill(this.decisions, run.decisions, decisionList);
    refill(this.files, files, () => filesCard(id, files, this.preview));

    const state = status === "running" ? { ...run.state, ...live.states.get("") } : run.state;
    refill(this.drawing, { state: active ? state : asStopped(state), text: run.text }, drawing);
    const isDrawn = Boolean(this.drawing.querySelector(".article"));
    const streamed = { text: live.answer, spoken: live.spoken, working: live.answer ? "" : live.working.slice(-2000) };
    refill(
      this.answer,
      { status, active, ...(status === "running" ? streamed : { text: isDrawn ? "" : run.text }) },
      answer,
    );

    this.drawSteps();
    this.drawClock();
  }

  drawClock() {
    const { run, seconds } = this.watcher;
    refill(this.meters, [run.usage, run.limits, run.per_tool, seconds], () => meters(run, seconds));
    this.tree.tick(seconds);
    this.silence.draw();
  }

  drawSteps() {
    const { run, live } = this.watcher;
    const rows = live.merge(run);
    this.trace.hidden = !rows.length;
    if (!rows.length) return;
    if (rows !== this.rows) this.tree.show((this.rows = rows));
    if (this.linkedStep) {
      const key = (this.tree.selected = this.linkedStep);
      this.linkedStep = null;
      requestAnimationFrame(() => this.tree.select(key)); // it can scroll only once it is on the page
    }
    const row = rows.find(({ key }) => key === this.tree.selected) ?? rows[0];
    if (!row.isLive) this.fetchDetail(row);
    const step = row.isLive ? row : this.detail?.key === row.key && this.detail;
    if (!step) return this.drawUnloaded(row);
    const streamed = step.isLive && live.texts.get(step.key);
    refill(this.inspector, [step.isLive ? [step.key, step.status] : step, streamed], () =>
      inspect(
        step,
        streamed,
        action(() => offerFork(this.id, step.key, this.signal)),
      ),
    );
    const state = step.key && step.kind === "agent" ? (step.details?.state ?? live.states.get(step.key)) : null;
    const isWorking = run.active && step.status === "running";
    refill(this.nested, { state: isWorking ? state : asStopped(state), text: step.output, owner: step.name }, drawing);
  }

  drawUnloaded(row) {
    const retry = () => {
      this.wanted = null;
      this.redraw();
    };
    refill(this.inspector, [row.key, row.status, this.failure], () => unloaded(row, this.failure, retry));
    refill(this.nested, null, () => null);
  }

  async fetchDetail({ key, status, tokens }) {
    const wanted = JSON.stringify([key, status, tokens]);
    if (wanted === this.wanted) return;
    Object.assign(this, { wanted, failure: null });
    try {
      const detail = await api(`${runPath(this.id)}/steps/${encodeURIComponent(key || "root")}`, {
        signal: this.signal,
      });
      if (wanted !== this.wanted) return;
      this.detail = detail;
    } catch (error) {
      if (wanted === this.wanted) Object.assign(this, { detail: null, failure: error.message });
    }
    this.redraw();
  }
}

/** A plan's state is as it was when the work stopped, so it would show what had yet to end as being under way. */
function asStopped(state) {
  const stop = (item) => (["pending", "running"].includes(item?.status) ? { ...item, status: "not_finished" } : item);
  const plans = ["calls", "subtasks"].filter((key) => Array.isArray(state?.[key]));
  return state && { ...state, ...Object.fromEntries(plans.map((key) => [key, state[key].map(stop)])) };
}

function about(run) {
  const { run_id: id, status, active, agent, pattern, started, forked_from: origin, session, user } = run;
  return [
    badge(status === "running" && !active ? "stalled" : status),
    agent !== pattern && h("b", agent),
    tag(pattern),
    h("span", when(started)),
    h("span.mono", id),
    session && h("a", { href: chatLink(session) }, `Session ${session}`),
    user && h("span", `User ${user}`),
    run.follow_up && h("a", { href: runLink(run.follow_up) }, "Next turn"),
    origin &&
      h("a", { href: `${runLink(origin.run)}?step=${encodeURIComponent(origin.at)}` }, `Forked at step ${origin.at}`),
  ];
}

function callouts({ run, live, trouble }) {
  const isStalled = run.status === "running" && !run.active;
  return [
    trouble?.status === 404 && ["warn", "This run has been deleted."],
    trouble?.status >= 500 && run.status === "running" && ["warn", trouble.message],
    run.status === "waiting" && !run.pending.length && ["plain", "Its requests are decided, and it has yet to go on."],
    isStalled && !trouble && ["warn", "No process is working on this run. Resume it to go on from its last step."],
    run.reason && run.status !== "waiting" && [tone(run.status), run.reason],
    ...(run.follow_up ? [] : run.unread).map((text) => ["warn", `Sent too late to be read: ${text}`]),
    ...run.warnings.map((text) => ["warn", text]),
    ...live.notices
      .filter(({ text, isPassing }) => !run.warnings.includes(text) && (run.active || !isPassing))
      .map(({ text }) => ["plain", text]),
  ].filter(Boolean);
}

function answer({ status, active, text, spoken, working }) {
  if (text)
    return [
      h("h2", status === "done" || status === "running" ? "Answer" : "Best answer so far"),
      h("div.text.answer", { tabindex: 0 }, text),
    ];
  if (!active) return null;
  return [
    h("h2", "Working…"),
    spoken && h("p.text", spoken),
    working && h("div.working", h("div.text.faint.small", working)),
  ];
}
