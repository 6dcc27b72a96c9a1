// An agent file as text, for what the form cannot open or show.

import { h } from "../dom.js";
import { field } from "../widgets.js";

export function sourceControl(text, nameField) {
  const area = h("textarea.mono", { rows: Math.min(30, Math.max(12, text.split("\n").length + 2)), value: text });
  Object.assign(area, { spellcheck: false, wrap: "off" });
  const place = h("span.faint.small");
  const showPlace = () => (place.textContent = `Line ${area.value.slice(0, area.selectionStart).split("\n").length}`);
  for (const event of ["keyup", "click", "select"]) area.addEventListener(event, showPlace);

  /** Selects the line that a message names. */
  function pointAt(message) {
    const lines = area.value.split("\n");
    const number = message.match(/at line (\d+)/)?.[1] ?? (message.includes("at end of document") && lines.length);
    if (!number) return;
    const start = lines.slice(0, number - 1).reduce((sum, line) => sum + line.length + 1, 0);
    area.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
    showPlace();
  }

  const file = h("div.field", field("File", area), place);
  return { element: h("div.stack", h("div.pair", nameField), file), read: () => area.value, file, pointAt };
}
