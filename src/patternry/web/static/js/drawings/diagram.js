// Boxes in columns, joined from left to right.

import { fill, h } from "../dom.js";
import { notes } from "./notes.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [232, 54, 48, 12];

/** A node is {id, column, row, from, title, figure, line, tone, strong, details}. `from` lists ids. */
export function diagram(nodes) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const left = (node) => node.column * (WIDTH + ACROSS);
  const top = (node) => node.row * (HEIGHT + DOWN);
  const details = h("div", { "aria-live": "polite", hidden: true });

  function edge(source, target) {
    const [x1, y1, x2, y2] = [left(source) + WIDTH, top(source) + HEIGHT / 2, left(target), top(target) + HEIGHT / 2];
    const d = `M${x1} ${y1}H${x2 - ACROSS}C${x2 - ACROSS / 2} ${y1} ${x2 - ACROSS / 2} ${y2} ${x2} ${y2}`;
    return h(source.strong && target.strong ? "path.strong" : "path", { d });
  }

  function box(node) {
    const onclick = ({ currentTarget: button }) => {
      details.hidden = button.ariaPressed === "true";
      for (const other of button.parentNode.querySelectorAll("button"))
        other.ariaPressed = String(other === button && !details.hidden);
      fill(details, notes(node.details));
    };
    const style = { left: `${left(node)}px`, top: `${top(node)}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    const content = [
      h("span.top", h("span.clip", node.title), h("span", node.figure)),
      h("span.clip.faint.small", node.line),
    ];
    return h(
      `button.node.${node.tone}.${node.strong ? "strong" : ""}`,
      { style, onclick, "aria-pressed": "false", "data-key": node.id },
      content,
    );
  }

  const edges = nodes.flatMap((node) => node.from.filter((id) => byId.has(id)).map((id) => edge(byId.get(id), node)));
  const size = {
    width: `${Math.max(...nodes.map(left)) + WIDTH}px`,
    height: `${Math.max(...nodes.map(top)) + HEIGHT}px`,
  };
  return [
    h("div.drawing", h("div.diagram", { style: size }, h("svg", { "aria-hidden": "true" }, edges), nodes.map(box))),
    details,
  ];
}

/** Each node goes one column after its last input, as level with its inputs as there is room for. */
export function placeGraph(nodes) {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const inputs = (node) => node.from.map((id) => byId.get(id)).filter(Boolean);
  const columnOf = (node) => (node.column ??= Math.max(0, ...inputs(node).map((input) => columnOf(input) + 1)));
  const levelOf = (node) => inputs(node).reduce((sum, input, _, all) => sum + input.row / all.length, 0);
  nodes.forEach(columnOf);
  for (const column of Object.values(Object.groupBy(nodes, (node) => node.column))) {
    // An edge that skips this column runs level with its source, and no box may hide it.
    const { column: here } = column[0];
    const passing = nodes
      .filter((node) => node.column > here)
      .flatMap(inputs)
      .filter((input) => input.column < here);
    let free = 0;
    for (const node of column.sort((a, b) => levelOf(a) - levelOf(b))) {
      node.row = Math.max(free, levelOf(node));
      while (passing.some((input) => Math.abs(input.row - node.row) < 0.5)) node.row += 0.5;
      free = node.row + 1;
    }
  }
  return nodes;
}

/** Leaves take a row each, and a parent sits level with the middle of its children. */
export function placeTree(nodes) {
  const children = Map.groupBy(nodes, (node) => node.from[0]);
  let free = 0;
  const place = (node, column) => {
    const below = (children.get(node.id) ?? []).map((child) => place(child, column + 1));
    return Object.assign(node, { column, row: below.length ? (below[0].row + below.at(-1).row) / 2 : free++ });
  };
  children.get(undefined).forEach((root) => place(root, 0));
  return nodes;
}
