// The agents inside an agent: a team's members, a chain's steps, a critic.

import { h } from "../dom.js";
import { words } from "../format.js";
import { asList, group, isTable } from "./controls.js";

/** A file may give one agent, a list or a table by name, and a pattern's name for an agent. */
function definitionsIn(value) {
  const full = (entry) => (typeof entry === "string" ? { pattern: entry } : entry);
  if (isTable(value) && typeof value.pattern !== "string")
    return Object.entries(value).map(([name, entry]) => ({ ...full(entry), name }));
  return asList(value).filter(Boolean).map(full);
}

/** `memberControl` makes the control for one definition. */
export function membersControl({ name, kind, help }, value, memberControl) {
  const isSingle = kind === "agent" && !Array.isArray(value); // a vote takes one agent or a list
  const label = words(name).toLowerCase();
  const members = new Map();
  const list = h("div");
  const add = h(
    "button",
    { type: "button", onclick: () => append({ pattern: "direct" }).querySelector("input").focus() },
    isSingle ? `Set own ${label}` : `Add to ${label}`,
  );

  function append(definition) {
    const control = memberControl(definition);
    const remove = () => {
      members.delete(element);
      element.remove();
      add.hidden = false;
      add.focus();
    };
    const raise = ({ target }) => {
      element.previousElementSibling?.before(element);
      target.focus();
    };
    const buttons = [
      !isSingle && h("button.quiet.raise", { type: "button", onclick: raise }, "Move up"),
      h("button.quiet", { type: "button", onclick: remove }, "Remove"),
    ];
    const element = h("div.member", control.element, h("div.row.small.member-actions", buttons));
    members.set(element, control);
    list.append(element);
    add.hidden = isSingle;
    return element;
  }

  function read() {
    const definitions = [...list.children].map((element) => members.get(element).read());
    if (isSingle || !definitions.length) return definitions[0];
    if (kind !== "named_agents") return definitions;
    const byName = new Map();
    for (const [index, each] of definitions.entries()) {
      const key = each.name ?? each.pattern;
      byName.set(byName.has(key) ? `${key} ${index + 1}` : key, each);
    }
    return Object.fromEntries(byName);
  }

  definitionsIn(value).forEach(append);
  return { element: group(words(name), help && h("span.faint.small", help), list, add), read };
}
