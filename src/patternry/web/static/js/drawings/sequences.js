// Work that goes from one agent, or one block of code, to the next.

import { h } from "../dom.js";
import { asText } from "../format.js";
import { badge, statusName, tone } from "../widgets.js";
import { diagram } from "./diagram.js";

const SETTLED = {
  agreement: "Enough answers were the same, so no later step ran.",
  check: "The check accepted this answer, so no later step ran.",
  last: "Too few answers were the same, so the last one stands.",
};

export function cascade({ steps, settled_by: settled }) {
  const node = ({ worker, status, text, reason }, index) => {
    const stands = Boolean(settled) && index === steps.length - 1;
    return {
      id: index,
      column: index,
      row: 0,
      from: [index - 1],
      title: `${index + 1}. ${worker}`,
      figure: stands ? "Answer" : status === "done" ? "" : statusName(status),
      line: text || reason,
      tone: stands || status !== "done" ? tone(status) : "plain",
      strong: stands,
      details: { worker, text, reason },
    };
  };
  return [h("p.faint", SETTLED[settled] ?? "No answer is settled on."), diagram(steps.map(node))];
}

/** A row for each member, and a column for each turn. */
export function handoffs({ speakers }) {
  const members = [...new Set(speakers)];
  const node = (speaker, index) => {
    const [from, to] = [speakers[index - 1], speakers[index + 1]];
    return {
      id: index,
      column: index,
      row: members.indexOf(speaker),
      from: [index - 1],
      title: `${index + 1}. ${speaker}`,
      figure: "",
      line: to === undefined ? "Has the conversation" : `Passed it to ${to}`,
      tone: to === undefined ? "good" : "plain",
      strong: to === undefined,
      details: { member: speaker, from, to },
    };
  };
  return diagram(speakers.map(node));
}

export function codeBlocks({ blocks }) {
  const block = ({ code, output, status, calls }, index) =>
    h(
      "div.code-block.stack.tight",
      h(
        "div.row",
        h("h3", `Block ${index + 1}`),
        badge(status),
        calls > 0 && h("span.faint.small", `${calls} tool call${calls === 1 ? "" : "s"}`),
      ),
      h("pre.code", { tabindex: 0 }, asText(code)),
      output && h(`pre.printed.${tone(status)}`, asText(output)),
    );
  return h("div.stack.drawing", { tabindex: 0 }, blocks.map(block));
}
