// Chooses how to draw a pattern's state. It goes by the state's shape, so a user's own pattern can be drawn too.

import { h } from "../dom.js";
import { conversation } from "./conversation.js";
import { findings } from "./findings.js";
import { callGraph, searchTree, subtaskGraph } from "./graphs.js";
import { isEmpty, notes } from "./notes.js";
import { report } from "./report.js";
import { cascade, codeBlocks, handoffs } from "./sequences.js";

const listOf =
  (key, ...fields) =>
  (state) =>
    Array.isArray(state[key]) &&
    state[key].length > 0 &&
    state[key].every((item) => fields.every((name) => item?.[name] !== undefined));

const DRAWINGS = [
  { title: "Plan", fits: listOf("calls", "id", "tool", "needs"), uses: ["calls"], draw: callGraph },
  {
    title: "Search tree",
    fits: listOf("tree", "id", "parent", "value"),
    uses: ["tree", "best_path"],
    draw: searchTree,
  },
  { title: "Conversation", fits: listOf("turns", "speaker", "text"), uses: ["turns"], draw: conversation },
  {
    title: "Review",
    fits: listOf("iterations", "verdict", "findings"),
    uses: ["iterations", "verdict", "open", "deferred"],
    draw: findings,
  },
  { title: "Plan", fits: listOf("subtasks", "id", "task", "depends_on"), uses: ["subtasks"], draw: subtaskGraph },
  {
    title: "Cascade",
    fits: (state) => listOf("steps", "worker", "status", "text")(state) && "settled_by" in state,
    uses: ["steps", "settled_by"],
    draw: cascade,
  },
  {
    title: "Handoffs",
    fits: (state) => listOf("speakers")(state) && state.speakers.every((name) => typeof name === "string"),
    uses: ["speakers"],
    draw: handoffs,
  },
  { title: "Code", fits: listOf("blocks", "code", "output", "status"), uses: ["blocks"], draw: codeBlocks },
  {
    title: "Report",
    fits: (state, text) => Array.isArray(state.sources) && Boolean(text),
    uses: ["sources"],
    draw: report,
  },
];

export function drawing({ state, text, owner }) {
  if (isEmpty(state)) return null;
  const { title, uses, picture } = pictureOf(state, text);
  const rest = Object.fromEntries(
    Object.entries(state).filter(([key, value]) => !uses.includes(key) && !isEmpty(value)),
  );
  const heading = h("h2", owner ? `${title} of ${owner}` : title);
  if (isEmpty(rest)) return picture && [heading, picture];
  const folded = h("details", h("summary", picture ? "More of its working" : heading), h("div.drawing", notes(rest)));
  return picture ? [heading, picture, folded] : folded;
}

function pictureOf(state, text) {
  const chosen = DRAWINGS.find(({ fits }) => fits(state, text));
  try {
    if (chosen) return { ...chosen, picture: chosen.draw(state, text) };
  } catch {
    // The state only looks like one that we draw.
  }
  return { title: "Notes", uses: [], picture: null };
}
