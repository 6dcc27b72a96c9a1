// The list of conversations. On a narrow screen it is folded away behind a button.

import { api } from "../api.js";
import { every, h, refill } from "../dom.js";
import { ago } from "../format.js";
import { badge } from "../widgets.js";

const PAGE = 50;
const MOST = 500;

export const chatLink = (session) => `#/chat/${encodeURIComponent(session)}`;

export class Conversations {
  #list = h("div.listing");
  #sessions = null;
  #current = "";
  #limit = PAGE;

  constructor(signal) {
    this.signal = signal;
    this.toggle = h("button.small.toggle", { "aria-expanded": "false", onclick: () => this.#unfold(true) }, "Chats");
    const close = h("button.quiet.toggle", { onclick: () => this.#unfold(false) }, "Close");
    const onclick = ({ target }) => target.closest("a")?.hash === location.hash && this.#unfold(false);
    const onkeydown = ({ key }) => key === "Escape" && this.#unfold(false);
    this.element = h(
      "aside.conversations",
      { "aria-label": "Conversations", onclick, onkeydown },
      h("div.row", h("a.button", { href: "#/chat" }, "New conversation"), close),
      this.#list,
    );
    every(15_000, signal, () => this.refresh());
  }

  set current(session) {
    this.#current = session;
    this.#draw();
  }

  /** A failure leaves the list as it was: the page says by itself when the server is away. */
  async refresh() {
    const query = { limit: this.#limit };
    this.#sessions = await api("sessions", { query, signal: this.signal }).catch(() => this.#sessions);
    this.#draw();
  }

  #unfold(isOpen) {
    this.element.classList.toggle("unfolded", isOpen);
    this.toggle.ariaExpanded = isOpen;
    (isOpen ? this.element.querySelector("a") : this.toggle).focus();
  }

  #draw() {
    if (!this.#sessions) return;
    const rows = this.#sessions.map(({ session, title, latest }) => ({
      session,
      title: title || session,
      about: `${latest.agent} · ${ago(latest.updated)}`,
      isWaiting: latest.status === "waiting",
      isCurrent: session === this.#current,
    }));
    const showMore = () => this.refresh((this.#limit += PAGE));
    const focused = this.#list.querySelector("a:focus")?.hash;
    refill(this.#list, rows, () => [
      rows.map(entry),
      !rows.length && h("p.faint.small", "Your conversations will be listed here."),
      rows.length === this.#limit && rows.length < MOST && h("button.quiet", { onclick: showMore }, "Show more"),
    ]);
    if (focused) [...this.#list.children].find(({ hash }) => hash === focused)?.focus({ preventScroll: true });
  }
}

const entry = ({ session, title, about, isWaiting, isCurrent }) =>
  h(
    "a",
    { href: chatLink(session), "aria-current": isCurrent && "true" },
    h("div.clip", title),
    h("div.about.faint.small", h("span.clip", about), isWaiting && badge("waiting")),
  );
