// A review's findings, by iteration, each with what became of it.

import { h } from "../dom.js";
import { words } from "../format.js";
import { tag } from "../widgets.js";

const TONES = { BLOCKER: "bad", WARNING: "warn", SUGGESTION: "plain" };

export function findings({ iterations, deferred = [] }) {
  const outcomes = new Map([
    ...iterations.flatMap(({ addressed }) =>
      Object.entries(addressed ?? {}).map(([id, how]) => [id, `Addressed: ${how}`]),
    ),
    ...deferred.map(({ id, reason }) => [id, `Deferred: ${reason}`]),
  ]);
  const finding = ({ id, severity, category, location, root_cause: cause, fix, repeats }) =>
    h(
      "div.finding",
      h(`span.badge.${TONES[severity] ?? "plain"}`, `${id} ${words(severity.toLowerCase())}`),
      h(
        "div",
        h(
          "div.row",
          h("span", cause),
          tag(location),
          h("span.faint.small", category),
          repeats && h("span.badge.warn", `Repeats ${repeats}`),
        ),
        h("p.faint.small", `Fix: ${fix}`),
        outcomes.has(id) && h("p.small.outcome", outcomes.get(id)),
      ),
    );
  const iteration = ({ verdict, changed = [], findings: found }, index) =>
    h(
      "div.iteration.stack",
      h(
        "div.row",
        h("h3", `Iteration ${index + 1}`),
        verdict === "APPROVE" ? h("span.badge.good", "Approved") : h("span.badge.warn", "Sent back"),
        changed.length > 0 && h("span.faint.small", `Changed ${changed.join(", ")}`),
      ),
      found.map(finding),
    );
  return h("div.stack.drawing", { tabindex: 0 }, iterations.map(iteration));
}
