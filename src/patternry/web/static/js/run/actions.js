// Cancelling, resuming, forking and deleting a run.

import { api, post, runPath } from "../api.js";
import { h } from "../dom.js";
import { limitsControl } from "../form/controls.js";
import { offerCase } from "../form/data.js";
import { action, dialog, field, go, runLink, select } from "../widgets.js";

export function runActions({ id, status, active, limits }, onChanged) {
  const send = async (verb, body) => {
    await post(`${runPath(id)}/${verb}`, body);
    dispatchEvent(new Event("inboxchange"));
    await onChanged();
  };
  const raiseLimits = async () => {
    const control = limitsControl({}, limits, "New limits, for the whole run");
    const agent = await agentPicker();
    const help = "For a pattern's own limit, such as max steps, raise it in the saved agent and choose that here.";
    const resume = () => send("resume", { limits: control.read(), agent: agent.value || null });
    dialog("Resume from the limit", "Resume", resume, control.element, field("Agent", agent, { help }));
  };
  const remove = async () => {
    await api(runPath(id), { method: "DELETE" });
    go("#/runs");
  };
  const canResume = !active && ["running", "limit", "cancelled", "failed"].includes(status);
  const resume = status === "limit" ? raiseLimits : () => send("resume");
  const confirm = () => dialog("Delete this run?", "Delete", remove, h("p", "Its journal is removed. Its files stay."));
  return [
    canResume && h("button.primary", { onclick: action(resume) }, "Resume"),
    ["running", "waiting"].includes(status) && h("button", { onclick: action(() => send("cancel")) }, "Cancel run"),
    !["running", "waiting"].includes(status) && h("button", { onclick: action(() => offerCase(id)) }, "Add as a case"),
    !active && h("button", { onclick: confirm }, "Delete"),
  ];
}

async function agentPicker() {
  const usable = (await api("agents")).filter(({ problem }) => !problem);
  return select([["", "As it was"], ...usable.map(({ name }) => name)], "");
}

export async function offerFork(id, step) {
  const [catalog, agent] = await Promise.all([api("catalog"), agentPicker()]);
  const model = select([["", "The same"], ...catalog.models], "");
  const fork = async () => {
    const run = await post(`${runPath(id)}/fork`, { at: step, model: model.value || null, agent: agent.value || null });
    go(runLink(run.run_id));
  };
  const explanation = h(
    "p.faint",
    "A new run keeps the steps before this one, and takes the rest again. Tools are called again too.",
  );
  const help = "Choose the saved agent to use its latest prompts.";
  dialog(`Fork at step ${step}`, "Fork", fork, explanation, field("Model", model), field("Agent", agent, { help }));
}
