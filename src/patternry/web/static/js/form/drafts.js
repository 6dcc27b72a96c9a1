// Edits that are not saved yet. Each tab keeps its own, through links, Back and reloads.

import { parse } from "../api.js";
import { agentLink } from "../widgets.js";

const keyOf = (name, asText) => `patternry-draft:${asText ? "text" : "form"}:${name}`;

/** The draft of a saved agent, or with no name that of a new one. */
export function draftOf(name, asText) {
  const key = keyOf(name, asText);
  return {
    read: () => parse(sessionStorage.getItem(key) ?? "null"),
    keep: (draft) => sessionStorage.setItem(key, JSON.stringify(draft)),
    drop: () => sessionStorage.removeItem(key),
  };
}

export const editorLink = (name, asText) => `${name ? `${agentLink(name)}/edit` : "#/new"}${asText ? "?text" : ""}`;

/** Where an agent's unsaved edits are, if it has any. */
export function draftLink(name) {
  const asText = [false, true].find((each) => draftOf(name, each).read());
  return asText !== undefined && editorLink(name, asText);
}
