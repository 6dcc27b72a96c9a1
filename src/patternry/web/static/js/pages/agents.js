import { api } from "../api.js";
import { h } from "../dom.js";
import { draftLink } from "../form/drafts.js";
import { agentLink, empty, heading, page, tag } from "../widgets.js";

export async function agentsPage({ signal }) {
  const agents = await api("agents", { signal });
  return page(
    "",
    heading("Agents", "Choose one to give it a task.", h("a.button.primary", { href: "#/new" }, "New agent")),
    agents.length
      ? h("div.agents", agents.map(card))
      : empty("No agents yet", "A pattern and a name are all that one needs."),
  );
}

function card({ name, pattern, description, problem, editable, tools }) {
  return h(
    "a.card.agent.stack",
    { href: agentLink(name) },
    h("div.row.spread", h("h2", name), problem ? h("span.badge.bad", "Cannot run") : tag(pattern)),
    h("p.faint", problem ?? description),
    h(
      "div.small.faint.clip",
      [
        tools.length && `Tools: ${tools.join(", ")}`,
        !editable && "Set by the server",
        draftLink(name) && "Unsaved changes",
      ]
        .filter(Boolean)
        .join(" · "),
    ),
  );
}
