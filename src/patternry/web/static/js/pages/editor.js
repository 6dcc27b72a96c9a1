// Defines a new agent, or changes a saved one.

import { api } from "../api.js";
import { h } from "../dom.js";
import { agentControl } from "../form/agent.js";
import { agentLink, field, form, go, heading, page } from "../widgets.js";

export async function editorPage({ name, signal }) {
  const [catalog, saved] = await Promise.all([
    api("catalog", { signal }),
    name && api(`agents/${encodeURIComponent(name)}`, { signal }),
  ]);
  if (saved && !saved.editable) throw new Error(`The server was started with ${name}, so it cannot be changed here.`);
  const rule = "Lower-case letters, digits, - and _.";
  const fileName = h("input", {
    value: name,
    required: true,
    pattern: "[a-z0-9][a-z0-9_\\-]{0,63}",
    title: rule,
    "data-first": !name,
  });
  const nameField = field("Name", fileName, { help: name ? "Another name saves a copy." : rule });
  const agent = agentControl(saved?.definition ?? { pattern: "react" }, catalog, nameField);

  async function save() {
    const headers = fileName.value === name ? {} : { "if-none-match": "*" };
    await api(`agents/${fileName.value}`, { method: "PUT", body: agent.read(), headers });
    go(agentLink(fileName.value));
  }

  return page(
    "narrow",
    heading(
      name ? `Edit ${name}` : "New agent",
      "It is saved as an agent file, which the command line and Python can use too.",
    ),
    saved?.problem && h("p.callout.bad", saved.problem),
    form(
      "form.card.stack",
      save,
      agent.element,
      h("div.row", h("button.primary", "Save"), h("a.button", { href: name ? agentLink(name) : "#/agents" }, "Cancel")),
    ),
  );
}
