// A session's turns, kept up to date whoever adds them.

import { api } from "../api.js";
import { h } from "../dom.js";
import { action } from "../widgets.js";
import { Turn } from "./turn.js";

const PAGE = 20;
const NEAR_END = 40;

export class Transcript {
  runs = [];
  #turns = new Map();
  #list = h("div.turns");
  #earlier = h("button.quiet", { hidden: true, onclick: action(() => this.#showEarlier()) }, "Show earlier turns");
  #first = Infinity;
  #sticks = true;
  #round = Promise.resolve();

  /** `onListed` hears that a turn began or stopped, and `onSettled` that a turn's last request was decided here. */
  constructor(session, signal, listeners) {
    Object.assign(this, { session, signal, listeners });
    const attributes = { role: "log", "aria-label": "Messages", tabindex: 0 };
    this.element = h("div.transcript", attributes, this.#earlier, this.#list);
    this.#followTheEnd();
  }

  get latest() {
    return this.#turns.get(this.runs.at(-1)?.run_id);
  }

  get working() {
    return [...this.#turns.values()].find(({ run }) => run?.active);
  }

  stickToEnd() {
    this.#sticks = true;
    this.element.scrollTop = this.element.scrollHeight;
  }

  /** One round at a time, so that an older answer never replaces a newer one. */
  refresh() {
    return (this.#round = this.#round.catch(() => {}).then(() => this.session && this.#load()));
  }

  async #load() {
    const { signal, listeners } = this;
    const path = `sessions/${encodeURIComponent(this.session)}`;
    const { runs, user, usage } = await api(path, { query: { messages: false }, signal });
    const [before, now] = [this.runs, runs].map((list) => list.map(({ status }) => status).join());
    this.#first = Math.min(this.#first, Math.max(0, runs.length - PAGE));
    const shown = runs.slice(this.#first);
    const turns = new Map(shown.map(({ run_id: id }) => [id, this.#turns.get(id) ?? this.#newTurn(id)]));
    await Promise.all(shown.map(({ run_id: id, updated }) => turns.get(id).update(updated, id === runs.at(-1).run_id)));
    for (const [id, turn] of this.#turns) if (!turns.has(id)) turn.element.remove();
    [...turns.values()].forEach(({ element }, place) => {
      if (!element.parentNode) this.#list.insertBefore(element, this.#list.children[place] ?? null);
    });
    Object.assign(this, { runs, user, usage });
    this.#turns = turns;
    this.#earlier.hidden = !this.#first;
    listeners.onChange();
    if (before !== now && this.element.isConnected) listeners.onListed();
  }

  #newTurn(id) {
    const { onChange, onSettled } = this.listeners;
    return new Turn(id, this.signal, { onChange, onSettled, onStopped: () => this.refresh().catch(() => {}) });
  }

  async #showEarlier() {
    const oldest = this.#list.firstElementChild;
    this.#first = Math.max(0, this.#first - PAGE);
    this.#sticks = false;
    await this.refresh();
    oldest?.scrollIntoView();
    this.element.focus({ preventScroll: true });
  }

  /** New text stays in view, unless the reader has scrolled up. */
  #followTheEnd() {
    const { element } = this;
    let top = 0;
    element.addEventListener("scroll", () => {
      const isAtEnd = element.scrollTop + element.clientHeight >= element.scrollHeight - NEAR_END;
      this.#sticks = isAtEnd || (this.#sticks && element.scrollTop >= top);
      top = element.scrollTop;
    });
    const observer = new ResizeObserver(() => this.#sticks && this.stickToEnd());
    for (const each of [element, this.#list]) observer.observe(each);
    this.signal.addEventListener("abort", () => observer.disconnect());
  }
}
