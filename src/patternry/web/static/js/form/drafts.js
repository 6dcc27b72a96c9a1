// Edits that are not saved yet. Each tab keeps its own, through links, Back and reloads.

import { parse } from "../api.js";
import { agentLink } from "../widgets.js";

const draftAt = (key) => ({
  read: () => parse(sessionStorage.getItem(`patternry-draft:${key}`) ?? "null"),
  keep: (draft) => sessionStorage.setItem(`patternry-draft:${key}`, JSON.stringify(draft)),
  drop: () => sessionStorage.removeItem(`patternry-draft:${key}`),
});

/** The draft of a saved agent, or with no name that of a new one. */
export const draftOf = (name, asText) => draftAt(`${asText ? "text" : "form"}:${name}`);
export const taskDraft = (agent) => draftAt(`task:${agent}`);
export const comparisonDraft = draftAt("comparison");

export const editorLink = (name, asText) => `${name ? `${agentLink(name)}/edit` : "#/new"}${asText ? "?text" : ""}`;

/** Whether an agent's unsaved edits are to its text. Undefined if it has none. */
export const isDraftText = (name) => [false, true].find((each) => draftOf(name, each).read());

/** Where an agent's unsaved edits are, if it has any. */
export function draftLink(name) {
  const asText = isDraftText(name);
  return asText !== undefined && editorLink(name, asText);
}
