// One agent: give it a task, and see its latest runs.

import { api, post, request } from "../api.js";
import { h } from "../dom.js";
import { limitsControl } from "../form/controls.js";
import { draftLink, taskDraft } from "../form/drafts.js";
import { asList, changed, valueIn } from "../form/values.js";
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
  const [agent, catalog, runs] = await Promise.all(
    [path, "catalog", `${path}/runs`].map((each) => api(each, { signal })),
  );
  const about = h("div.row", agent.pattern && tag(agent.pattern), agent.description);
  const chat = h("a.button", { href: `#/chat?agent=${encodeURIComponent(name)}` }, "Chat");
  return page(
    "",
    heading(name, about, !agent.problem && chat, agent.editable && actions(name, path)),
    draftNotice(name),
    agent.problem ? h("p.callout.bad", agent.problem) : taskForm(agent, catalog),
    runs.length > 0 && [h("h2", "Latest runs"), runsTable(runs)],
  );
}

function draftNotice(name) {
  const link = draftLink(name);
  return link && h("p.callout.warn", "You have changes that are not saved. ", h("a", { href: link }, "Go on editing"));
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

function taskForm({ name, label, definition }, catalog) {
  const goals = asList(valueIn(definition, "goals"));
  const placeholder = goals.length ? "Optional: one more goal, for this run" : "What should it do?";
  const task = h("textarea", { rows: 5, required: !goals.length, placeholder, "data-first": true });
  const draft = taskDraft(name);
  task.value = draft.read() ?? "";
  task.addEventListener("input", () => draft.keep(task.value));
  const images = h("input", { type: "file", multiple: true, accept: "image/png,image/jpeg,image/gif,image/webp" });
  const model = select([["", "The agent's own"], ...catalog.models], "");
  const limits = limitsControl({}, valueIn(definition, "limits"));

  async function start() {
    const body = { agent: name, task: task.value, model: model.value || null, limits: limits.read() };
    // A run needs a task, so the first goal serves as one.
    if (!task.value.trim() && goals.length)
      Object.assign(body, { agent: changed(definition, { name: label, goals: goals.slice(1) }), task: goals[0] });
    const run = await post("runs", { ...body, images: await Promise.all([...images.files].map(dataUrl)) });
    draft.drop();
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
