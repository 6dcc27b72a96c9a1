// Shows each mistake at its field, unfolding whatever hides that.

import { h } from "../dom.js";
import { fieldName } from "./values.js";

const INPUTS = "input, select, textarea";
let count = 0;

/** The element for a place in the file, or for the nearest place above it that has one. */
export function elementAt(root, [key, ...rest]) {
  if (key === undefined) return root;
  const next = [...root.querySelectorAll("[data-key]")].filter((element) => above(element) === above(root.firstChild));
  const found =
    next.find(({ dataset }) => dataset.key === String(key)) ??
    next.find(({ dataset }) => fieldName(dataset.key) === fieldName(key));
  return found ? elementAt(found, rest) : root;
}

const above = (node) => node.parentNode.closest("[data-key]");

export function showMistake(element, message) {
  const note = h("p.callout.bad.small.mistake", { role: "alert", id: `mistake-${++count}` }, message);
  const inputs = element.querySelectorAll(INPUTS);
  if (inputs.length > 2) element.prepend(note);
  else element.append(note);
  inputs[0]?.setAttribute("aria-errormessage", note.id);
  inputs[0]?.setAttribute("aria-invalid", "true");
  for (let fold = element.closest("details"); fold; fold = fold.parentNode.closest("details")) fold.open = true;
}

export function clearMistakes(root) {
  for (const note of root.querySelectorAll(".mistake")) note.remove();
  for (const input of root.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
}

/** What the browser finds wrong. Left to itself, it says nothing of a field that is folded away. */
export function showInvalid(form) {
  const wrong = [...form.querySelectorAll(`:is(${INPUTS}):invalid`)];
  for (const input of wrong) showMistake(input.closest(".field"), input.dataset.refusal ?? input.validationMessage);
  return wrong.length > 0;
}

export function goToMistake(form) {
  const note = form.querySelector(".mistake");
  note.parentNode.querySelector(`:is(${INPUTS}, button):enabled`)?.focus({ preventScroll: true });
  note.scrollIntoView({ block: "center" });
}
