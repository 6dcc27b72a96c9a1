// A call's arguments as fields, for a person to change before approving.

import { parse } from "./api.js";
import { h } from "./dom.js";
import { asText } from "./format.js";
import { visible } from "./widgets.js";

/** Text is edited as text, and any other value as JSON. `read` gives all the arguments, or null if none changed. */
export function argumentsEditor(values) {
  const fields = Object.entries(values).map(([name, value]) => argumentField(name, value));
  const read = () =>
    fields.some(({ isChanged }) => isChanged()) ? Object.fromEntries(fields.map(({ entry }) => entry())) : null;
  return {
    element: h(
      "dl.arguments",
      fields.map(({ row }) => row),
    ),
    read,
  };
}

function argumentField(name, value) {
  const text = asText(value);
  const rows = Math.min(12, text.split("\n").length + Math.floor(text.length / 70));
  const input = h("textarea.mono", { rows, value: text, "aria-label": name, spellcheck: "false" });
  const atFirst = input.value; // a field changes line endings, so an untouched value is sent as it came
  const isChanged = () => input.value !== atFirst;
  const typed = () => {
    if (typeof value === "string") return input.value;
    try {
      return parse(input.value);
    } catch {
      throw new Error(`Write ${name} as JSON, such as 5, true, "text" or [1, 2].`);
    }
  };
  return { row: [h("dt", visible(name)), h("dd", input)], isChanged, entry: () => [name, isChanged() ? typed() : value] };
}
