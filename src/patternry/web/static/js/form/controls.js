// The form's simple controls. A control is {element, read}, and `read` gives undefined for "not set".

import { h } from "../dom.js";
import { words } from "../format.js";
import { field, select } from "../widgets.js";

const LIMITS = {
  model_calls: "Model calls",
  tool_calls: "Tool calls",
  tokens: "Tokens",
  usd: "US dollars",
  seconds: "Seconds",
};

export const group = (legend, ...content) => h("fieldset.field.whole", h("legend", legend), content);
export const isTable = (value) => value?.constructor === Object;
export const asList = (value) => (value == null ? [] : [value].flat());

/** A value that the person did not touch is saved as it was, even in a spelling that the control cannot show. */
export function keeping(original, { element, read }) {
  const atFirst = JSON.stringify(read());
  return { element, read: () => (JSON.stringify(read()) === atFirst ? original : read()) };
}

/** A table of `controls`' values, laid over `base`. */
export function readAll(controls, base = {}) {
  const entries = Object.entries({
    ...base,
    ...Object.fromEntries(Object.entries(controls).map(([key, { read }]) => [key, read()])),
  });
  const set = entries.filter(([, value]) => value !== undefined);
  return set.length ? Object.fromEntries(set) : undefined;
}

export function textControl(label, value, { rows, placeholder, required, ...layout } = {}) {
  const input = h(rows ? "textarea" : "input", {
    rows,
    placeholder,
    required,
    value: typeof value === "string" ? value : "",
  });
  return { element: field(label, input, layout), read: () => (input.value.trim() ? input.value : undefined) };
}

export function linesControl(label, value, help) {
  const text = textControl(label, asList(value).join("\n"), {
    rows: 3,
    placeholder: "One to a line",
    help,
    whole: true,
  });
  return {
    element: text.element,
    read: () =>
      text
        .read()
        ?.split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
  };
}

export function numberControl(label, value, { whole, placeholder, help }) {
  const input = h("input", { type: "number", min: 0, step: whole ? 1 : "any", value, placeholder });
  return { element: field(label, input, { help }), read: () => (input.value === "" ? undefined : input.valueAsNumber) };
}

/** `options` are the values themselves, or [value, label] pairs. */
export function choiceControl(label, value, options, unset, help) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, String(option)]));
  const input = select(
    [["", unset], ...pairs.map(([key, text]) => [String(key), text])],
    value == null || isTable(value) ? "" : String(value),
  );
  return {
    element: field(label, input, { help }),
    read: () => pairs.find(([key]) => String(key) === input.value)?.[0] ?? (input.value || undefined),
  };
}

export function limitsControl(value, inForce = {}, legend = "Limits") {
  const entries = Object.entries(LIMITS).map(([name, label]) => {
    const whole = name !== "usd" && name !== "seconds";
    return [name, numberControl(label, value?.[name], { whole, placeholder: inForce?.[name] ?? "None" })];
  });
  const element = group(
    legend,
    h(
      "div.fields.compact",
      entries.map(([, control]) => control.element),
    ),
  );
  return { element, read: () => readAll(Object.fromEntries(entries), isTable(value) ? value : {}) };
}

export function modelsControl(value, roles, models) {
  const entries = roles.map((role) => [role, choiceControl(words(role), value?.[role], models, "The agent's model")]);
  const element = group(
    "A model for each role",
    h(
      "div.fields",
      entries.map(([, control]) => control.element),
    ),
  );
  return { element, read: () => readAll(Object.fromEntries(entries), isTable(value) ? value : {}) };
}

/** Each prompt starts as its default, and is saved only if it differs from that. */
export function promptsControl(value, defaults) {
  const entries = Object.entries(defaults).map(([step, standard]) => {
    const shown = value?.[step] ?? standard;
    const text = textControl(`Prompt: ${step}`, shown, {
      rows: Math.min(8, 1 + shown.split("\n").length + Math.floor(shown.length / 160)),
    });
    return [step, { element: text.element, read: () => (text.read() === standard ? undefined : text.read()) }];
  });
  const element = h(
    "div.stack.prompts",
    entries.map(([, control]) => control.element),
  );
  return { element, read: () => readAll(Object.fromEntries(entries), isTable(value) ? value : {}) };
}
