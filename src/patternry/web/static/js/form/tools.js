// Which of the server's tools an agent has, and which of them need an approval.

import { h } from "../dom.js";
import { asList, group, isTable } from "./controls.js";

const nameOf = (entry) => (isTable(entry) && !entry.pattern ? (entry.tool ?? entry.name) : entry);

export function toolsControl(value, offered) {
  const entries = typeof value === "string" ? value.split(",").map((name) => name.trim()) : asList(value);
  const missing = entries
    .map(nameOf)
    .filter((name) => typeof name === "string" && !offered.some((tool) => tool.name === name));
  const tools = [...offered, ...missing.map((name) => ({ name, summary: "Not available on this server" }))];
  const rows = tools.map((tool) =>
    toolRow(
      tool,
      entries.find((entry) => nameOf(entry) === tool.name),
    ),
  );
  const agents = entries.filter((entry) => typeof nameOf(entry) !== "string");
  return {
    element:
      rows.length > 0 &&
      group(
        "Tools",
        h(
          "div.toolbox",
          rows.map((row) => row.element),
        ),
      ),
    read() {
      const chosen = [...rows.map((row) => row.read()).filter(Boolean), ...agents];
      return chosen.length ? chosen : undefined;
    },
  };
}

function toolRow({ name, summary }, entry) {
  const asks = h("input", {
    type: "checkbox",
    checked: Boolean(entry?.approval),
    disabled: !entry,
    "aria-label": `Ask before using ${name}`,
  });
  const used = h("input", {
    type: "checkbox",
    checked: Boolean(entry),
    onchange: () => (asks.disabled = !used.checked),
  });
  return {
    element: h(
      "div",
      h("label.check", used, name),
      h("span.faint.small.clip", { title: summary }, summary),
      h("label.check.small.faint", asks, "Ask me first"),
    ),
    read: () => used.checked && (asks.checked ? { tool: name, approval: true } : name),
  };
}
