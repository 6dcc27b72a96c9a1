// A notice that a model has sent nothing for a while, with a way out.

import { h } from "../dom.js";
import { duration } from "../format.js";
import { action } from "../widgets.js";
import { tryAgain } from "./actions.js";

const PATIENCE = 15;

/** Only its sentence changes from second to second, so the button keeps focus and clicks. */
export function silenceNotice(watcher) {
  const sentence = h("span");
  const retry = action(() => tryAgain(watcher.id).then(() => watcher.load()));
  const button = h("button.small", { onclick: retry, title: "Cuts off every call under way" }, "Try again");
  const element = h("div.row.spread.silence", { hidden: true }, sentence, button);
  const draw = () => {
    const { model, seconds = 0 } = watcher.silence ?? {};
    const time = duration(Math.floor(seconds));
    element.hidden = seconds < PATIENCE;
    if (element.hidden) return;
    button.hidden = !model;
    sentence.textContent = model
      ? `No text has come from ${model} for ${time}.`
      : `Another process works on this run, and has recorded no step for ${time}.`;
  };
  return { element, draw };
}
