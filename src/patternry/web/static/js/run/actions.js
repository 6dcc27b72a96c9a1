// Cancelling, resuming, forking and deleting a run.

import { api, post, runPath } from "../api.js";
import { h } from "../dom.js";
import { limitsControl } from "../form/controls.js";
import { action, dialog, field, go, runLink, select } from "../widgets.js";

export function runActions({ id, status, active, limits }, onChanged) {
  const send = async (verb, body) => {
    await post(`${runPath(id)}/${verb}`, body);
    dispatchEvent(new Event("inboxchange"));
    await onChanged();
  };
  const raiseLimits = () => {
    const control = limitsControl({}, limits, "New limits, for the whole run");
    dialog(
      "Resume",
      "Resume",
      () => send("resume", { limits: control.read() }),
      h("p.faint", "It goes on from where the limit stopped it."),
      control.element,
    );
  };
  const remove = async () => {
    await api(runPath(id), { method: "DELETE" });
    go("#/runs");
  };
  const canResume = !active && ["running", "limit", "cancelled", "failed"].includes(status);
  return [
    canResume &&
      h("button.primary", { onclick: status === "limit" ? raiseLimits : action(() => send("resume")) }, "Resume"),
    ["running", "waiting"].includes(status) && h("button", { onclick: action(() => send("cancel")) }, "Cancel run"),
    !active &&
      h(
        "button",
        {
          onclick: () =>
            dialog("Delete this run?", "Delete", remove, h("p", "Its journal is removed. Its files stay.")),
        },
        "Delete",
      ),
  ];
}

export async function offerFork(id, step) {
  const [catalog, agents] = await Promise.all([api("catalog"), api("agents")]);
  const model = select([["", "The same"], ...catalog.models], "");
  const agent = select([["", "As it was"], ...agents.filter((each) => !each.problem).map((each) => each.name)], "");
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
