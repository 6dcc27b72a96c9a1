// The form's simple controls. A control is {element, read}, and `read` gives undefined for "not set".

import { h } from "../dom.js";
import { asText, words } from "../format.js";
import { field, select } from "../widgets.js";
import { asList, isTable, isText, keyIn, same, valueIn } from "./values.js";

const LIMITS = {
  model_calls: "Model calls",
  tool_calls: "Tool calls",
  tokens: "Tokens",
  usd: "US dollars",
  seconds: "Seconds",
};

export const group = (legend, ...content) => h("fieldset.field.whole", h("legend", legend), content);
export const spelling = (value) => h("code", isText(value) ? JSON.stringify(value) : asText(value));

/** A value that the person did not touch is saved as it was, in the file's own spelling. */
export function keeping(original, control) {
  const atFirst = control.read();
  const read = () => {
    const now = control.read();
    return same(now, atFirst) ? original : now;
  };
  return { ...control, read };
}

/** A table of `controls`' values, laid over `base`. */
export function readAll(controls, base = {}) {
  const now = new Map([...Object.entries(base), ...Object.entries(controls).map(([key, { read }]) => [key, read()])]);
  const set = [...now].filter(([, value]) => value !== undefined);
  return set.length ? Object.fromEntries(set) : undefined;
}

/** A value that no control can show. It stays as it is, or is unticked to make way for the control `instead`. */
export function keptControl(key, value, instead) {
  const other = instead && h("fieldset.field", { hidden: true, disabled: true }, instead.element);
  const keep = h("input", {
    type: "checkbox",
    checked: true,
    "aria-label": `Keep ${key}`,
    onchange: () => other && (other.hidden = other.disabled = keep.checked),
  });
  return {
    element: h(
      "div.field.whole",
      h("label.check.kept", keep, h("span", h("code", key, " = "), spelling(value))),
      other,
    ),
    read: () => (keep.checked ? value : instead?.read()),
  };
}

/** `make` gives a control for a value. One that `fits` none is shown as it is written. */
export const orKept = (key, fits, make) => (value) =>
  value == null || fits(value) ? make(value) : keptControl(key, value, make());

/** A control for each of `makers`, and a kept one for every other key. With `exact`, a key has only one spelling. */
export function tableControls(value, makers, { exact = false, hidden = [] } = {}) {
  const table = isTable(value) ? value : {};
  const keyOf = (name) => (exact ? name : keyIn(table, name));
  const keyed = (key, control) => {
    if (control.element) control.element.dataset.key = key;
    return [key, keeping(table[key], control)];
  };
  const names = Object.keys(makers);
  const known = new Map(names.map((name) => keyed(keyOf(name), makers[name](table[keyOf(name)]))));
  const left = Object.keys(table).filter((key) => !known.has(key) && !hidden.includes(key));
  const others = new Map(left.map((key) => keyed(key, keptControl(key, table[key]))));
  return {
    elements: (...wanted) => wanted.flat().map((name) => known.get(keyOf(name))?.element),
    others: [...others.values()].map(({ element }) => element),
    read: () => readAll(Object.fromEntries([...known, ...others]), table),
  };
}

export function textControl(label, value, { rows, placeholder, required, ...layout } = {}) {
  const text = isText(value) ? value : "";
  const input = h(rows || text.includes("\n") ? "textarea" : "input", { rows, placeholder, required, value: text });
  return { element: field(label, input, layout), read: () => (input.value.trim() ? input.value : undefined) };
}

/** With `orCount`, a whole number by itself is that number. */
export function linesControl(label, value, { help, orCount }) {
  const placeholder = orCount ? "One to a line, or how many" : "One to a line";
  const text = textControl(label, asList(value).join("\n"), { rows: 3, placeholder, help, whole: true });
  function read() {
    const typed = text.read()?.trim();
    return orCount && /^\d+$/.test(typed) ? Number(typed) : typed?.split(/\s*\n\s*/);
  }
  return { element: text.element, read };
}

export function numberControl(label, value, { whole, placeholder, help }) {
  const input = h("input", { type: "number", min: value < 0 ? null : 0, step: whole ? 1 : "any", value, placeholder });
  return { element: field(label, input, { help }), read: () => (input.value === "" ? undefined : input.valueAsNumber) };
}

/** `options` are the values themselves, or [value, label] pairs. */
export function choiceControl(label, value, options, unset, help) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, String(option)]));
  const input = select([["", unset], ...pairs.map(([key, text]) => [String(key), text])], String(value ?? ""));
  return {
    element: field(label, input, { help }),
    read: () => pairs.find(([key]) => String(key) === input.value)?.[0] ?? (input.value || undefined),
  };
}

const eachOf = (names, maker) => Object.fromEntries(names.map((name) => [name, maker(name)]));

export function limitsControl(value, inForce = {}, legend = "Limits") {
  const names = Object.keys(LIMITS);
  const limit = (name) => {
    const options = {
      whole: name !== "usd" && name !== "seconds",
      placeholder: asText(valueIn(inForce, name) ?? "None"),
    };
    return orKept(name, Number.isFinite, (given) => numberControl(LIMITS[name], given, options));
  };
  const { elements, others, read } = tableControls(value, eachOf(names, limit));
  return { element: group(legend, h("div.fields.compact", elements(names)), others), read };
}

export function modelsControl(value, roles, models) {
  const model = (role) =>
    orKept(role, isText, (given) => choiceControl(words(role), given, models, "The agent's model"));
  const { elements, others, read } = tableControls(value, eachOf(roles, model), { exact: true });
  return { element: group("A model for each role", h("div.fields", elements(roles)), others), read };
}

/** Each prompt starts as its default, and is saved only if it differs from that. */
export function promptsControl(value, defaults) {
  const prompt = (step) =>
    orKept(step, isText, (shown = defaults[step]) => {
      const rows = Math.min(8, 1 + shown.split("\n").length + Math.floor(shown.length / 160));
      const { element, read } = textControl(`Prompt: ${step}`, shown, { rows });
      return { element, read: () => (read() === defaults[step] ? undefined : read()) };
    });
  const steps = Object.keys(defaults);
  const { elements, others, read } = tableControls(value, eachOf(steps, prompt), { exact: true });
  return { element: h("div.stack.prompts", elements(steps), others), read };
}
