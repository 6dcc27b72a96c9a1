// One agent: give it a task, and see its latest runs.

import { api, post, request } from "../api.js";
import { h } from "../dom.js";
import { limitsControl } from "../form/controls.js";
import {
  action,
  agentLink,
  dialog,
  download,
  field,
  form,
  go,
  heading,
  page,
  runLink,
  select,
  tag,
} from "../widgets.js";
import { runsTable } from "./runs.js";

export async function agentPage({ name, signal }) {
  const path = `agents/${encodeURIComponent(name)}`;
  const [agent, catalog] = await Promise.all([api(path, { signal }), api("catalog", { signal })]);
  const found = await api("runs", { query: { search: agent.label || name }, signal });
  const runs = found.filter((run) => run.agent === agent.label).slice(0, 5);
  const about = h("div.row", agent.pattern && tag(agent.pattern), agent.description);
  return page(
    "",
    heading(name, about, agent.editable && actions(name, path)),
    agent.problem ? h("p.callout.bad", agent.problem) : taskForm(agent, catalog),
    runs.length > 0 && [h("h2", "Latest runs"), runsTable(runs)],
  );
}

function actions(name, path) {
  const remove = async () => {
    await api(path, { method: "DELETE" });
    go("#/agents");
  };
  return [
    h("a.button", { href: `${agentLink(name)}/edit` }, "Edit"),
    h("button", { onclick: action(async () => download(await request(`${path}/file`), `${name}.toml`)) }, "Download"),
    h(
      "button",
      { onclick: () => dialog(`Delete ${name}?`, "Delete", remove, h("p", "Its file is removed. Its runs stay.")) },
      "Delete",
    ),
  ];
}

function taskForm({ name, definition }, catalog) {
  const goals = Array.isArray(definition?.goals) ? definition.goals : [];
  const placeholder = goals.length ? "Optional: one more goal, for this run" : "What should it do?";
  const task = h("textarea", { rows: 5, required: !goals.length, placeholder, "data-first": true });
  const images = h("input", { type: "file", multiple: true, accept: "image/png,image/jpeg,image/gif,image/webp" });
  const model = select([["", "The agent's own"], ...catalog.models], "");
  const limits = limitsControl({}, definition?.limits);

  async function start() {
    const body = { agent: name, task: task.value, model: model.value || null, limits: limits.read() };
    // A run needs a task, so the first goal serves as one.
    if (!task.value.trim() && goals.length)
      Object.assign(body, { agent: { name, ...definition, goals: goals.slice(1) }, task: goals[0] });
    const run = await post("runs", { ...body, images: await Promise.all([...images.files].map(dataUrl)) });
    go(runLink(run.run_id));
  }

  return form(
    "form.card.stack",
    start,
    goals.length > 0 &&
      h(
        "div.stack.tight",
        h("h3", "Goals"),
        h(
          "ol.goals",
          goals.map((goal) => h("li", goal)),
        ),
      ),
    field("Task", task),
    h(
      "details",
      h("summary", "Images, model and limits"),
      h("div.stack", h("div.fields", field("Model", model), field("Images", images)), limits.element),
    ),
    h("div.row", h("button.primary", "Run"), h("span.faint.small", "or Ctrl+Enter")),
  );
}

function dataUrl(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });
}
