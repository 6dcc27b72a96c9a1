// Keeps a run up to date: its journal says what has happened, and its events what is happening.

import { api, follow, runPath } from "../api.js";
import { every, sleep } from "../dom.js";
import { Live } from "./live.js";

const SHORTEST_PAUSE = 250;
const MANY_CALLS = 1000;

export class Watcher {
  live = new Live();
  trouble = null;
  #isFollowing = false;
  #isStale = false;
  #isCatchingUp = false;
  #turn = 0;

  constructor(id, signal, onChange) {
    Object.assign(this, { id, signal, onChange });
    every(2000, signal, () => this.#poll());
  }

  /** The run's working time now. */
  get seconds() {
    return this.run.seconds + (this.run.active && !this.trouble ? (performance.now() - this.loadedAt) / 1000 : 0);
  }

  /** The call that has been silent longest. Of a run in another process, only the time since its last step is known. */
  get silence() {
    const { run, live } = this;
    if (!run.active || this.trouble) return null;
    const now = run.as_of + (performance.now() - this.loadedAt) / 1000;
    const [call] = [...live.calls.values()].sort((a, b) => a.at - b.at);
    if (call) return { model: call.model, seconds: now - call.at };
    return live.isElsewhere && !run.pending.length ? { seconds: now - run.updated } : null;
  }

  /** A long run shows its answer first, and its steps once they have come. */
  async open() {
    const run = await api(runPath(this.id), { signal: this.signal });
    if (run.usage.model_calls + run.usage.tool_calls < MANY_CALLS) return this.load();
    Object.assign(this, { run: { ...run, steps: [] }, files: { files: [] }, loadedAt: performance.now() });
    this.#catchUp();
  }

  async load() {
    const { signal } = this;
    const turn = ++this.#turn;
    const run = await api(runPath(this.id), { query: { steps: true }, signal });
    const loadedAt = performance.now();
    const files = await api(`${runPath(this.id)}/files`, { signal });
    if (turn !== this.#turn && this.run) return;
    Object.assign(this, { run, files, loadedAt, trouble: null });
    if (run.status === "running" && !this.#isFollowing) this.#follow();
    this.onChange();
  }

  async #follow() {
    this.#isFollowing = true;
    this.live.reset();
    const onEvent = (event) => {
      if (this.live.hear(event)) this.#catchUp();
      this.onChange();
    };
    const onTrouble = (error) => {
      this.trouble = error;
      this.onChange();
    };
    await follow(this.id, { signal: this.signal, onEvent, onTrouble });
    this.#isFollowing = false;
    if (!this.trouble) this.#catchUp(); // it may have been resumed already
  }

  /** The longer a load takes, the longer the pause after it, so that a huge run leaves the server time to run it. */
  async #catchUp() {
    this.#isStale = true;
    if (this.#isCatchingUp) return;
    this.#isCatchingUp = true;
    while (this.#isStale && !this.signal.aborted) {
      this.#isStale = false;
      const began = performance.now();
      await this.load().catch(({ status }) => (this.#isStale ||= status === 0 || status >= 500));
      await sleep(Math.max(SHORTEST_PAUSE, 3 * (performance.now() - began)));
    }
    this.#isCatchingUp = false;
  }

  /** A run that has stopped has no events, but somebody else may resume it. */
  async #poll() {
    if (!this.run || this.#isFollowing || this.run.status === "done") return;
    try {
      const { updated } = await api(runPath(this.id), { signal: this.signal });
      if (updated !== this.run.updated) await this.load();
    } catch (error) {
      if (error.status !== 404) throw error;
      this.trouble = error;
      this.onChange();
    }
  }
}
