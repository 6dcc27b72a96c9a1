// The control for one of a pattern's own fields. A field may take several kinds of value, and the file's decides.

import { words } from "../format.js";
import * as controls from "./controls.js";
import { membersControl, shapeOf } from "./members.js";
import { isAgent, isText } from "./values.js";

const YES_OR_NO = [
  [true, "Yes"],
  [false, "No"],
];
const isLine = (value) => isText(value) && value === value.trim() && /^.+$/.test(value);

/** Whether a control of each kind can show a value. */
const SHOWS = {
  model: (value) => isText(value) && !/\s/.test(value),
  choice: (value, { choices }) => choices.includes(value),
  lines: (value, { kinds }) =>
    Array.isArray(value) ? value.every(isLine) : Number.isInteger(value) && kinds.includes("integer"),
  boolean: (value) => typeof value === "boolean",
  integer: Number.isFinite,
  number: Number.isFinite,
  text: isText,
};
const OF_AGENTS = ["agent", "agents", "named_agents"];

export const takesAgents = ({ kind }) => OF_AGENTS.includes(kind);

/** The kind of control that can show `value` in this field, if any can. */
export function kindFor(about, value) {
  if (value == null) return about.kind;
  if (takesAgents(about)) return shapeOf(about, value) && about.kind;
  if (about.kinds.includes("agent") && isAgent(value)) return "agent";
  return about.kinds.find((kind) => SHOWS[kind]?.(value, about));
}

/** `context` is what `membersControl` needs. */
export function fieldControl(about, value, context) {
  const kind = kindFor(about, value);
  if (!kind) return controls.keptControl(about.name, value, fieldControl(about, undefined, context));
  const { help, default: standard } = about;
  const label = words(about.name);
  switch (kind) {
    case "integer":
    case "number":
      return controls.numberControl(label, value, { whole: kind === "integer", placeholder: standard, help });
    case "boolean":
      return controls.choiceControl(label, value, YES_OR_NO, `Default (${standard ? "yes" : "no"})`, help);
    case "choice":
      return controls.choiceControl(label, value, about.choices, standard ? `Default (${standard})` : "None", help);
    case "model":
      return controls.choiceControl(label, value, context.catalog.models, "None", help);
    case "lines":
      return controls.linesControl(label, value, { help, orCount: about.kinds.includes("integer") });
    case "text":
      return controls.textControl(label, value, { placeholder: standard, required: about.required, help, whole: true });
    default:
      return membersControl(about, value, context);
  }
}
