// Any plain data, as nested lists.

import { h } from "../dom.js";
import { asText, count, words } from "../format.js";

const MOST_ENTRIES = 200;
const DEEPEST = 5;

export const isEmpty = (value) =>
  value == null || value === "" || (typeof value === "object" && Object.values(value).every(isEmpty));

export function notes(value, depth = 0) {
  if (depth > DEEPEST) return h("pre", asText(value));
  if (Array.isArray(value)) {
    const left = value.length - MOST_ENTRIES;
    const entries = value.slice(0, MOST_ENTRIES).map((item) => h("li", notes(item, depth + 1)));
    return h("div", h("ol.entries", entries), left > 0 && h("p.faint", `and ${count(left)} more`));
  }
  if (value?.constructor !== Object) return h("div.text", asText(value));
  const entries = Object.entries(value).filter(([, item]) => !isEmpty(item));
  return h(
    "dl.notes",
    entries.map(([name, item]) => [h("dt", words(name)), h("dd", notes(item, depth + 1))]),
  );
}
