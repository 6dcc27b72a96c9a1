// Plans as graphs, and a search as a tree.

import { asText } from "../format.js";
import { statusName, tone } from "../widgets.js";
import { diagram, placeGraph, placeTree } from "./diagram.js";

export function callGraph({ calls }) {
  const pending = new Set(calls.filter(({ status }) => status === "pending").map(({ id }) => id));
  const node = ({ id, tool, arguments: values, needs, status: given, result, thought, round }) => {
    const status = !pending.has(id) ? given : needs.some((input) => pending.has(input)) ? "queued" : "started";
    const inputs = Object.values(values ?? {}).flat();
    return {
      id,
      from: needs,
      title: `${id}. ${tool}`,
      figure: status === "done" ? "" : statusName(status),
      line: [inputs.map(asText).join(", "), result].filter(Boolean).join(" → "),
      tone: tone(status),
      details: { tool, thought, arguments: values, result, plan: round > 1 ? round : null },
    };
  };
  return diagram(placeGraph(calls.map(node)));
}

export function subtaskGraph({ subtasks }) {
  const node = ({ id, depends_on: from, status, ...details }) => ({
    id,
    from,
    title: `Subtask ${id}`,
    figure: statusName(status),
    line: details.task,
    tone: status === "waiting" ? "plain" : tone(status),
    details,
  });
  return diagram(placeGraph(subtasks.map(node)));
}

export function searchTree({ tree, best_path: best = [] }) {
  const node = ({ id, parent, ...details }) => {
    const { action, answer, thought, observation, score, value, visits, solved } = details;
    const isRoot = parent == null;
    return {
      id,
      from: isRoot ? [] : [parent],
      title: isRoot ? "Start" : answer != null ? `Answer: ${answer}` : action || thought,
      figure: score == null ? "" : score.toFixed(2),
      line: [`${visits} visit${visits === 1 ? "" : "s"}`, `value ${value.toFixed(2)}`, observation]
        .filter(Boolean)
        .join(" · "),
      tone: score == null ? "plain" : solved || score >= 0.7 ? "good" : score >= 0.4 ? "warn" : "bad",
      strong: best.includes(id),
      details,
    };
  };
  return diagram(placeTree(tree.map(node)));
}
