// Cancelling, resuming, forking and deleting a run.

import { api, post, runPath } from "../api.js";
import { h } from "../dom.js";
import { limitsControl, numberControl, readAll } from "../form/controls.js";
import { offerCase } from "../form/data.js";
import { words } from "../format.js";
import { action, dialog, field, go, runLink, select } from "../widgets.js";

const RESUMABLE = ["running", "limit", "cancelled", "failed"];

/** What a run's buttons depend on. A waiting run has no request left if one was denied where it could not go on. */
export function actionFacts({ run_id: id, task, status, active, limits, reached, reason, pending }) {
  const canResume = !active && (RESUMABLE.includes(status) || (status === "waiting" && !pending.length));
  return { id, task, status, active, limits, reached, reason, canResume };
}

export function runActions(facts, onChanged, signal) {
  const { id, task, status, active, canResume } = facts;
  const send = async (verb, body) => {
    await post(`${runPath(id)}/${verb}`, body);
    dispatchEvent(new Event("inboxchange"));
    await onChanged();
  };
  const remove = async () => {
    await api(runPath(id), { method: "DELETE" });
    go("#/runs");
  };
  const resume = () => (status === "limit" ? offerHigherLimits(facts, send, signal) : send("resume"));
  const confirm = () =>
    dialog("Delete this run?", "Delete", remove, h("p.clip", task || id), h("p.faint", "Its files stay."));
  return [
    canResume && h("button.primary", { onclick: action(resume) }, "Resume"),
    ["running", "waiting"].includes(status) && h("button", { onclick: action(() => send("cancel")) }, "Cancel run"),
    !["running", "waiting"].includes(status) && h("button", { onclick: action(() => offerCase(id)) }, "Add as a case"),
    !active && h("button", { onclick: confirm }, "Delete"),
  ];
}

/** The steps that are recorded stand, so only the calls under way are made again. */
export async function tryAgain(id) {
  const { status } = await post(`${runPath(id)}/cancel`);
  if (status === "cancelled") await post(`${runPath(id)}/resume`);
}

async function offerHigherLimits({ limits, reached, reason }, send, signal) {
  const agent = await agentPicker(signal);
  const whole = limitsControl({}, limits, "New limits, for the whole run");
  const others = Object.entries(reached).filter(([place]) => !place.startsWith("limits."));
  const controls = Object.fromEntries(others.map(([place, value]) => [place, settingControl(place, value)]));
  const resume = () =>
    send("resume", { limits: whole.read() ?? {}, settings: readAll(controls) ?? {}, agent: agent.value || null });
  dialog(
    "Resume from the limit",
    "Resume",
    resume,
    h("p.text.faint", reason),
    Object.values(controls).map(({ element }) => element),
    whole.element,
    field("Agent", agent, { help: "Choose a saved agent to go on with its latest settings." }),
  );
}

/** members.0.limits.tokens as "Tokens of members.0". */
function settingControl(place, value) {
  const [name, ...owner] = place.replace(".limits.", ".").split(".").reverse();
  const label = owner.length ? `${words(name)} of ${owner.reverse().join(".")}` : words(name);
  return numberControl(label, null, { whole: name !== "usd" && name !== "seconds", placeholder: value });
}

async function agentPicker(signal) {
  const usable = (await api("agents", { signal })).filter(({ problem }) => !problem);
  return select([["", "As it was"], ...usable.map(({ name }) => name)], "");
}

export async function offerFork(id, step, signal) {
  const [catalog, agent] = await Promise.all([api("catalog", { signal }), agentPicker(signal)]);
  const model = select([["", "The same"], ...catalog.models], "");
  const fork = async () => {
    const run = await post(`${runPath(id)}/fork`, { at: step, model: model.value || null, agent: agent.value || null });
    go(runLink(run.run_id));
  };
  dialog(
    `Fork at step ${step}`,
    "Fork",
    fork,
    h("p.faint", "A new run keeps the earlier steps and their files, and takes the rest again, tool calls included."),
    field("Model", model, { help: "Another model takes every call from here on, also of members and roles." }),
    field("Agent", agent, { help: "Choose the saved agent to use its latest prompts." }),
  );
}
