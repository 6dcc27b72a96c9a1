// What a turn is made of: messages, a model's words, tool calls and answered requests.

import { h } from "../dom.js";
import { asText } from "../format.js";
import { markdown } from "../markdown.js";
import { decided } from "../requests.js";
import { exactArguments, statusName, tone, visible } from "../widgets.js";

const GIST = 200;

/** What the user said. An image at an address is named and not loaded. */
export function message(text, { files = [], images = [], note } = {}) {
  const picture = (src) => (src.startsWith("data:") ? h("img", { src, alt: "Attached image" }) : h("span.chip", src));
  const attached = [...images.map(picture), ...files.map((name) => h("span.chip", name))];
  return h(
    "div.said",
    attached.length > 0 && h("div.row", attached),
    text && h("p.text.bubble", text),
    note && h("span.faint.small", note),
  );
}

/** `speaker` is the turn's own agent, which needs no naming. */
export function entry(data, speaker) {
  if (data.kind === "message") return message(data.text);
  if (data.kind === "remark") return h("div.prose.stack.remark", markdown(data.text));
  if (data.name) return call(data, speaker);
  return h("div.stack", h("div.prose.stack", markdown(data.input)), data.decided && message(data.text));
}

function call({ kind, name, agent, input, text, status, began, decided: made }, speaker) {
  const given = made?.edited ?? input ?? {};
  const gist = Object.values(given).map(asText).join(", ").slice(0, GIST);
  const wasCut = !["running", "done", "failed", "denied"].includes(status);
  const isApproved = status === "done" && made?.decision === true;
  const state = wasCut ? (began ? "Cut off" : "Not run") : statusName(isApproved ? "approved" : status);
  return h(
    "details.tool-call",
    h(
      "summary",
      h("code", agent !== speaker && h("span.faint", `${agent}: `), visible(name)),
      h("span.clip.faint", visible(gist.replace(/\s+/g, " "))),
      h(`span.badge.${wasCut ? "plain" : tone(status)}`, state),
    ),
    h(
      "div.stack.tight",
      exactArguments(made ? made.request.arguments : input, made?.request.defaults),
      made && decided(made, made.request),
      kind === "tool" && text && !wasCut && [h("p.faint.small", "Result"), h("pre.result", { tabindex: 0 }, text)],
    ),
  );
}
