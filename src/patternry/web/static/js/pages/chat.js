// A conversation with an agent. It is a session, and each message starts a run or is sent to the one under way.

import { api, post, runPath } from "../api.js";
import { Composer } from "../chat/composer.js";
import { chatLink, Conversations } from "../chat/conversations.js";
import { Transcript } from "../chat/transcript.js";
import { every, h, refill } from "../dom.js";
import { cost } from "../format.js";
import { dialog, empty, go, heading, page, select } from "../widgets.js";

const LAST_AGENT = "patternry-chat-agent";

export async function chatPage({ name: session, query, signal }) {
  const [offered, catalog] = await Promise.all([api("agents", { signal }), api("catalog", { signal })]);
  const agents = offered.filter(({ problem }) => !problem);
  if (!agents.length && !session)
    return page("", heading("Chat"), empty("No agent to talk to", h("a", { href: "#/new" }, "Make one"), " first."));
  const view = new ChatView(session, agents, catalog, signal);
  await view.open(query.get("agent"));
  every(2000, signal, () => view.transcript.refresh());
  return view.element;
}

class ChatView {
  title = h("h1.clip");
  actions = h("div.row");
  welcome = h("div.welcome.stack.tight");

  constructor(session, agents, catalog, signal) {
    Object.assign(this, { agents, signal });
    this.picker = select([], "", { "aria-label": "Agent", onchange: () => this.draw() });
    this.conversations = new Conversations(signal);
    this.transcript = new Transcript(session, signal, {
      onChange: () => this.draw(),
      onListed: () => this.conversations.refresh(),
      onSettled: () => this.composer.focus(),
    });
    this.composer = new Composer(session, this.picker, catalog.max_request_bytes, {
      onSend: (message) => this.send(message),
      onStop: () => this.transcript.working?.steer("cancel"),
    });
    this.transcript.element.append(this.welcome);
    const header = h("header", this.conversations.toggle, this.title, this.actions);
    const talk = h("div.talk", this.composer.dropping, header, this.transcript.element, this.composer.element);
    this.element = h("div.chat", this.conversations.element, talk);
  }

  async open(wanted) {
    await this.transcript.refresh();
    const names = this.agents.map(({ name }) => name);
    const choices = this.transcript.session
      ? [this.#agentOf(this.transcript.latest?.run)]
      : wanted
        ? [wanted]
        : [localStorage.getItem(LAST_AGENT), "assistant", names[0]];
    const chosen = choices.find((name) => names.includes(name));
    // Another agent must not take a conversation over unasked.
    this.picker.append(...select(chosen ? names : [["", "Choose an agent"], ...names]).options);
    this.picker.value = chosen ?? "";
    this.conversations.refresh();
    this.draw();
  }

  #agentOf(run) {
    const alike = this.agents.filter(({ label }) => label === run?.agent);
    return run?.turn.offered_as ?? (alike.length === 1 ? alike[0].name : null);
  }

  async send({ id, text, files }) {
    const { transcript, picker } = this;
    const { working } = transcript;
    if (working && files.length) throw new Error("Files go with a new turn. Wait for this one to end, or stop it.");
    transcript.stickToEnd();
    if (working && (await this.#reached(working, text))) return;
    if (!picker.value) throw new Error("Choose an agent first.");
    const session = transcript.session || `chat-${id}`;
    await post("runs", { agent: picker.value, task: text, files, run_id: id, session, user: transcript.user });
    localStorage.setItem(LAST_AGENT, picker.value);
    if (this.signal.aborted) return;
    history.replaceState(null, "", chatLink(session));
    transcript.session = this.composer.session = session;
    await transcript.refresh().catch(() => {}); // it was sent, and the next round shows it
  }

  /** False if the turn has ended meanwhile. */
  async #reached(turn, text) {
    try {
      await post(`${runPath(turn.id)}/send`, { text });
    } catch (error) {
      if (error.status === 409) return false;
      throw error;
    }
    turn.catchUp();
    return true;
  }

  draw() {
    if (this.signal.aborted) return;
    const { session, runs, usage, working } = this.transcript;
    const title = session ? runs[0]?.task || session : "New conversation";
    document.title = `${title.slice(0, 60)} · Patternry`;
    refill(this.title, title, (text) => text);
    refill(this.actions, [session, usage?.usd], () => session && this.#actions(session, usage));
    const agent = this.agents.find(({ name }) => name === this.picker.value);
    refill(this.welcome, [session, agent], () => !session && agent && introduction(agent));
    this.composer.show({ agent: this.picker.value, isWorking: Boolean(working) });
    this.conversations.current = session;
  }

  #actions(session, usage) {
    const remove = async () => {
      await api(`sessions/${encodeURIComponent(session)}`, { method: "DELETE" });
      dispatchEvent(new Event("inboxchange"));
      go("#/chat");
    };
    const confirm = () => dialog("Delete this conversation?", "Delete", remove, h("p", "Its runs are removed too."));
    return [
      usage?.usd > 0 && h("span.faint.small", { title: "What this conversation has cost" }, cost(usage)),
      h("button.quiet", { onclick: confirm }, "Delete"),
    ];
  }
}

const introduction = ({ name, description, tools }) => [
  h("h2", `Talk to ${name}`),
  description && h("p.faint", description),
  tools.length > 0 && h("p.faint.small", `Tools: ${tools.join(", ")}`),
];
