// Which tools an agent has, and which of them need an approval. An entry keeps its settings and its place.

import { fill, h } from "../dom.js";
import { group, spelling } from "./controls.js";
import { asList, changed, isAgent, isTable, isText, same } from "./values.js";

const rows = new WeakMap();
const rowsIn = (element) => [...element.querySelectorAll(".tool")].map((each) => rows.get(each));

const entriesIn = (value) => (isText(value) ? value.split(/\s*,\s*/).map((name) => name.trim()) : asList(value));
const nameOf = (entry) => (isTable(entry) ? nameOf(entry.tool ?? entry.name) : isText(entry) ? entry : "");
const baseName = (entry) => (/\.py:/.test(nameOf(entry)) ? nameOf(entry) : nameOf(entry).split(":")[0]);
const asks = (entry) => isTable(entry) && (Boolean(entry.approval) || asks(entry.tool));

/** The tools in an entry, which may hold others, that run without asking. */
function unasked(entry) {
  if (asks(entry)) return [];
  if (isText(entry)) return [baseName(entry.replace(/^searchable:/, ""))];
  return entry?.tools ? entriesIn(entry.tools).flatMap(unasked) : [baseName(entry)];
}

function withApproval(entry, isWanted) {
  if (isWanted === asks(entry)) return entry;
  if (isWanted) return isTable(entry) && entry.tool ? { ...entry, approval: true } : { tool: entry, approval: true };
  const rest = changed(entry, { approval: undefined, tool: entry.tool && withApproval(entry.tool, false) });
  return Object.keys(rest).length === 1 ? (rest.tool ?? rest.name) : rest;
}

/** `context` has the `catalog`, `memberControl` for an agent that is a tool, and the `title` of the tools' agent. */
export function toolsControl(value, context) {
  const given = entriesIn(value).filter((entry) => entry !== "");
  const offered = context.catalog.tools.map(({ name }) => name);
  const had = given.map((entry) => optional(entry, true, context));
  const more = offered.filter((name) => !had.some((row) => row.name === name));
  const all = [...had, ...more.map((name) => optional(name, false, context))];
  const place = ({ name }) => (offered.includes(name) ? offered.indexOf(name) : offered.length);
  const shown = all.toSorted((one, other) => place(one) - place(other)).map(({ element }) => element);
  function read() {
    const chosen = all.filter(({ used }) => used.checked);
    for (const row of all) row.element.dataset.key = chosen.indexOf(row);
    return chosen.length ? chosen.map((row) => row.read()) : undefined;
  }
  return { element: all.length > 0 && group("Tools", h("div.toolbox", shown)), read };
}

function optional(entry, isUsed, context) {
  const used = h("input", { type: "checkbox", checked: isUsed });
  if (!isAgent(entry)) return { ...toolControl(entry, context, used), used };
  const agent = context.memberControl(entry);
  const form = h("fieldset.member", agent.element);
  used.addEventListener("change", () => fill(form, used.checked && agent.element));
  return { element: h("div.agent-tool", h("label.check", used, "An agent as a tool"), form), read: agent.read, used };
}

/** One entry. With no `used` box it is always in use. */
export function toolControl(entry, { catalog, title }, used) {
  const name = baseName(entry);
  const offer = catalog.tools.find((tool) => tool.name === name);
  const isUsed = () => used?.checked ?? true;
  const hasRule = isText(entry?.approval);
  const box = h("input", { type: "checkbox", checked: asks(entry), "aria-label": `Ask before using ${name}` });
  const settings = !same(withApproval(entry, false), name) || hasRule;
  const summary = offer?.summary ?? "Not available on this server";
  const warning = h("div.row.small.callout.warn", { role: "status", hidden: true });
  const element = h(
    "div.tool",
    h("label.check", used, name || "Tools"),
    settings ? h("span.faint.kept", spelling(entry)) : h("span.faint.small.clip", { title: summary }, summary),
    h("label.check.small.faint", box, "Ask me first"),
    warning,
  );
  const read = () => withApproval(entry, box.checked);
  const canAsk = Boolean(offer) && !hasRule;
  const ask = () => canAsk && (box.checked = true);
  const isAsking = () => isUsed() && box.checked;

  // A member's own tool takes the place of the one that it is lent, and so does its own approval.
  const unguarded = () => rowsIn(element.closest(".agent-form")).filter((row) => row.runsUnasked(name));
  const askBelow = () => unguarded().forEach((row) => row.ask());
  box.addEventListener("input", () => box.checked && askBelow());
  used?.addEventListener("input", () => used.checked && isAskedAbove(element, name) && ask());

  function update() {
    box.disabled = !isUsed() || !canAsk;
    const others = isAsking() ? unguarded() : [];
    const who = [...new Set(others.map((row) => row.owner()))].join(", ");
    const text = who && `${who} can still use ${name} without asking.`;
    if (warning.title === text) return;
    const mend = h("button.small", { type: "button", onclick: () => (askBelow(), box.focus()) }, "Ask there too");
    fill(Object.assign(warning, { hidden: !text, title: text }), text, others.some((row) => row.canAsk) && mend);
  }

  const runsUnasked = (tool) => isUsed() && unasked(read()).includes(tool);
  rows.set(element, { element, name, canAsk, ask, isAsking, runsUnasked, update, owner: title });
  return { element, name, read, title: () => name };
}

function isAskedAbove(element, name) {
  const guards = (row) => row.name === name && row.isAsking() && row.element.closest(".agent-form").contains(element);
  return rowsIn(element.closest("form")).some(guards);
}

/** Brings every row's warning up to date, after any change in `form`. */
export const updateTools = (form) => rowsIn(form).forEach((row) => row.update());
