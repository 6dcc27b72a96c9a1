// The agents inside an agent: a team's members, a chain's steps, a critic.

import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { select } from "../widgets.js";
import { group, spelling, textControl } from "./controls.js";
import { toolControl } from "./tools.js";
import { changed, isAgent, isTable, isText, patternNamed, same, valueIn } from "./values.js";

/** How a file gives a field's agents: as "one", a "list", a "table" by name, or the "name" of one that is elsewhere. */
export function shapeOf({ kinds }, value) {
  if (Array.isArray(value)) return kinds.includes("agents") && "list";
  if (isTable(value) && kinds.includes("named_agents") && !(kinds.includes("agent") && isAgent(value)))
    return !isText(value.python) && "table";
  if (isText(value) && kinds.includes("text")) return "name";
  return (isText(value) || isTable(value)) && kinds.includes("agent") && "one";
}

/** A field's agents as a list, in which those from a table carry their names. */
export function listed(about, value) {
  const shape = shapeOf(about, value);
  if (shape === "table") return Object.entries(value).map(([name, entry]) => withName(entry, name));
  return shape === "list" ? value : shape === "one" ? [value] : [];
}

function withName(entry, name) {
  if (isTable(entry)) return changed(entry, { name });
  return /[.:]/.test(entry) ? { file: entry, name } : { pattern: entry, name };
}

/** `context` has the `catalog`, and `memberControl`, which makes the form for one agent. */
export function membersControl(about, value, context) {
  const { name, kinds, help } = about;
  const shape = shapeOf(about, value);
  const takesSeveral = kinds.includes("agents") || kinds.includes("named_agents");
  const label = words(name).toLowerCase();
  const members = new Map();
  const list = h("div");
  const present = () => [...list.children].filter((element) => members.has(element));
  const add = h("button", { type: "button", onclick: () => focusOn(append({ pattern: "direct" })) });
  const byName = kinds.includes("text") && !kinds.includes("model") && textControl(`${words(name)}, by name`, value);
  const none = emptyNotice(about, context);

  function append(entry, key) {
    if (!takesSeveral) fill(list); // what was removed has no place to come back to
    const control = entryControl(entry, key, about, context);
    const element = h("div.member");
    const title = () => control.title?.() ?? "it";
    const raise = ({ target }) => {
      present()[present().indexOf(element) - 1]?.before(element);
      update();
      (target.hidden ? remover : target).focus();
    };
    const remover = h("button.quiet", { type: "button", onclick: remove }, "Remove");
    const raiser = h("button.quiet.raise", { type: "button", onclick: raise }, "Move up");

    function restore() {
      members.set(element, { ...control, raiser });
      fill(element, control.element, h("div.row.small.member-actions", raiser, remover));
      update();
    }

    function remove() {
      members.delete(element);
      delete element.dataset.key;
      const undo = h("button.link", { type: "button", onclick: () => (restore(), remover.focus()) }, "Undo");
      fill(element, h("div.row.faint", { role: "status" }, `Removed ${title()}.`, undo));
      update();
      undo.focus();
    }

    list.append(element);
    restore();
    return element;
  }

  function update() {
    const count = present().length;
    present().forEach((element, index) => (members.get(element).raiser.hidden = !index));
    add.textContent = count || !kinds.includes("agent") ? `Add to ${label}` : `Set own ${label}`;
    add.hidden = count > 0 && !takesSeveral;
    none.hidden = none.disabled = count > 0;
    if (byName) byName.element.hidden = count > 0;
  }

  function read() {
    const elements = present();
    const controls = elements.map((element) => members.get(element));
    const mark = (keys) => elements.forEach((element, index) => (element.dataset.key = keys[index]));
    if (!controls.length) return byName ? byName.read() : undefined;
    if (controls.length === 1 && kinds.includes("agent") && shape !== "list" && shape !== "table") {
      delete elements[0].dataset.key;
      return controls[0].read();
    }
    const names = controls.map((control) => control.name());
    if (!kinds.includes("agents") || (shape === "table" && fitsTable(names, Object.keys(value)))) {
      const keys = names.map((each, index) => (each && names.indexOf(each) === index ? each : `${label} ${index + 1}`));
      mark(keys);
      return Object.fromEntries(controls.map((control, index) => [keys[index], control.readUnnamed()]));
    }
    mark([...elements.keys()]);
    return controls.map((control) => control.read());
  }

  if (shape === "table") for (const [key, entry] of Object.entries(value)) append(entry, key);
  else for (const entry of listed(about, value)) append(entry);
  update();
  const adders = h("div.row", add, kinds.includes("tools") && toolAdder(context.catalog.tools, append));
  return { element: group(words(name), help && h("span.faint.small", help), list, none, byName.element, adders), read };
}

const focusOn = (element) => element.querySelector("input, button:not([hidden])").focus();

/** A saved table keeps its order, with new names last. Any other order needs a list. */
function fitsTable(names, before) {
  const order = [...before.filter((name) => names.includes(name)), ...names.filter((name) => !before.includes(name))];
  return names.every(Boolean) && new Set(names).size === names.length && same(names, order);
}

/** `read` gives the entry for a list, and `readUnnamed` that for a table, where `name` gives its key. */
function entryControl(entry, key, { kinds }, context) {
  const pattern = isText(entry) && patternNamed(entry, context.catalog);
  if (kinds.includes("tools") && !isAgent(entry) && pattern?.name !== entry)
    return { ...toolControl(entry, context), name: () => key };
  if (!pattern && (!isTable(entry) || isText(entry.python))) {
    const element = h("p.kept", key && h("code", key, " = "), spelling(entry));
    return { element, name: () => key, read: () => (key ? withName(entry, key) : entry), readUnnamed: () => entry };
  }
  const table = pattern ? { pattern: entry } : entry;
  const control = context.memberControl(key ? withName(table, key) : table);
  const name = () => valueIn(control.read(), "name");
  function readUnnamed() {
    const own = valueIn(table, "name");
    const now = changed(control.read(), { name: own === key && own ? name() : own });
    return same(now, table) ? entry : now;
  }
  return { ...control, name, readUnnamed };
}

/** A pattern fills an empty field with agents of its own. For a team, that has to be chosen. */
function emptyNotice({ name, kinds }, { isEmptyTeamMeant }) {
  if (name !== "members") {
    const usual = kinds.includes("agent") ? "None is set, so the pattern does as it would by default." : "";
    return h("p.faint.small", usual || "None are set, so the pattern uses its built-in ones.");
  }
  const refusal = "A team needs members. Add some, or tick this to use the pattern's built-in ones.";
  const agreed = h("input", { type: "checkbox", required: true, checked: isEmptyTeamMeant, "data-refusal": refusal });
  return h("fieldset.field", h("label.check", agreed, "Use the built-in members"));
}

function toolAdder(tools, append) {
  const choice = select(
    tools.map(({ name }) => name),
    "",
    { "aria-label": "Tool to add" },
  );
  const add = h("button", { type: "button", onclick: () => focusOn(append(choice.value)) }, "Add this tool");
  return tools.length > 0 && h("div.row", choice, add);
}
