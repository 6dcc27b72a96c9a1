// A run's steps as a tree, each on a timeline. Only the rows in view exist, so any number of steps is quick.

import { fill, h, perFrame } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { statusName, tone } from "../widgets.js";

const ROW = 30;
const ROWS_DRAWN = 32;

export class StepTree {
  #rows = [];
  #shown = [];
  #closed = new Set();
  #total = 0;
  #canvas = h("div", { role: "none" });
  #scale = h("span.number");
  #count = h("span");
  selected = "";

  constructor(onSelect) {
    this.onSelect = onSelect;
    this.list = h("div.steps", { role: "tree", tabindex: 0, "aria-label": "Steps" }, this.#canvas);
    this.list.addEventListener(
      "scroll",
      perFrame(() => this.#draw()),
    );
    this.list.addEventListener("keydown", (event) => this.#press(event));
    // Not `click`: in a live run the row may be redrawn between the press and the release.
    this.list.addEventListener("pointerdown", (event) => this.#point(event));
    const head = h(
      "div.steps-head",
      h("div.row", h("h2", "Steps"), this.#count),
      h("span.number", "Tokens"),
      h("span.number", "Time"),
      h("div.row.spread", h("span", "0"), this.#scale),
    );
    this.element = h("section.card.flush", head, this.list);
  }

  show(rows) {
    const above = [];
    this.#rows = rows.map((row) => {
      while (above.length > 1 && !row.key.startsWith(`${above.at(-1).key}.`)) above.pop();
      const node = { ...row, depth: above.length, parent: above.at(-1) };
      if (node.parent) node.parent.hasChildren = true;
      above.push(node);
      return node;
    });
    this.#count.textContent = count(rows.length);
    this.#fold();
  }

  /** `seconds` is the run's working time so far, where running steps end. */
  tick(seconds) {
    this.#total = seconds;
    this.#scale.textContent = duration(seconds);
    this.#draw();
  }

  select(key) {
    const place = this.#shown.findIndex((row) => row.key === key);
    if (place < 0) return;
    this.selected = key;
    const { scrollTop, clientHeight } = this.list;
    this.list.scrollTop = Math.max(Math.min(scrollTop, place * ROW), (place + 1) * ROW - clientHeight);
    this.#draw();
    this.onSelect(key);
  }

  #fold() {
    for (const row of this.#rows)
      row.isHidden = Boolean(row.parent && (row.parent.isHidden || this.#closed.has(row.parent.key)));
    this.#shown = this.#rows.filter((row) => !row.isHidden);
    this.#canvas.style.height = `${this.#shown.length * ROW}px`;
    this.#draw();
  }

  #toggle(row) {
    if (!this.#closed.delete(row.key)) this.#closed.add(row.key);
    this.#fold();
  }

  #draw() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW) - 6);
    fill(
      this.#canvas,
      this.#shown.slice(first, first + ROWS_DRAWN).map((row, index) => this.#row(row, first + index)),
    );
    this.list.setAttribute("aria-activedescendant", `step-${this.selected}`);
  }

  #row(row, place) {
    const isRunning = row.status === "running";
    const seconds = isRunning ? Math.max(0, this.#total - row.start) : row.seconds;
    const isNormal = isRunning || row.status === "done";
    const bar = {
      "--from": percent(row.start / (this.#total || 1)),
      "--length": percent(Math.min(seconds, this.#total - row.start) / (this.#total || 1)),
    };
    const attributes = {
      id: `step-${row.key}`,
      role: "treeitem",
      "data-place": place,
      "aria-level": row.depth + 1,
      "aria-selected": String(row.key === this.selected),
      "aria-expanded": row.hasChildren && String(!this.#closed.has(row.key)),
      style: { top: `${place * ROW}px`, "--depth": Math.min(row.depth, 12) },
    };
    const state = !isNormal && h("span.badge", statusName(row.status));
    return h(
      `div.step.${row.kind}-step.${isRunning ? "running" : isNormal ? "" : tone(row.status)}`,
      attributes,
      h(
        "div.label",
        h("span.twist"),
        h("span.mark"),
        h("span.name.clip", (row.kind === "model" ? row.name.split("/").at(-1) : row.name) || row.kind),
        state,
        h("span.faint.clip", row.preview),
      ),
      h("span.number", row.tokens ? count(row.tokens) : ""),
      h("span.number", duration(seconds)),
      h("div.lane", h("i", { style: bar })),
    );
  }

  #point({ target }) {
    const row = this.#shown[target.closest(".step")?.dataset.place];
    if (!row) return;
    if (row.hasChildren && target.closest(".twist")) this.#toggle(row);
    this.select(row.key);
    this.list.focus({ preventScroll: true });
  }

  #press(event) {
    const place = Math.max(
      0,
      this.#shown.findIndex((row) => row.key === this.selected),
    );
    const row = this.#shown[place];
    const isOpen = row.hasChildren && !this.#closed.has(row.key);
    const move = (by) => this.select(this.#shown[Math.max(0, Math.min(this.#shown.length - 1, place + by))].key);
    const act = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      PageDown: () => move(15),
      PageUp: () => move(-15),
      Home: () => move(-Infinity),
      End: () => move(Infinity),
      ArrowLeft: () => (isOpen ? this.#toggle(row) : row.parent && this.select(row.parent.key)),
      ArrowRight: () => row.hasChildren && (isOpen ? move(1) : this.#toggle(row)),
    }[event.key];
    if (!act || event.altKey) return;
    event.preventDefault();
    act();
  }
}
