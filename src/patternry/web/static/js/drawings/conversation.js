// A team's turns.

import { h } from "../dom.js";
import { asText } from "../format.js";
import { badge } from "../widgets.js";

const VOICES = ["--accent", "--busy", "--tool", "--plum", "--good", "--bad"];

export function conversation({ turns }) {
  const speakers = [...new Set(turns.map(({ speaker }) => speaker))];
  const turn = ({ speaker, text, to, status }) =>
    h(
      "div.turn",
      { style: { "--voice": `var(${VOICES[speakers.indexOf(speaker) % VOICES.length]})` } },
      h("div.avatar", { "aria-hidden": "true" }, [...speaker][0]?.toUpperCase()),
      h(
        "div",
        h(
          "div.row",
          h("b", speaker),
          to && h("span.faint.small", `to ${[to].flat().join(", ")}`),
          status && badge(status),
        ),
        h("p.text", asText(text)),
      ),
    );
  return h("div.stack.drawing", { tabindex: 0 }, turns.map(turn));
}
