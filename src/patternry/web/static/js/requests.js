// Approvals and questions, as cards on which a person decides.

import { api, post, runPath } from "./api.js";
import { argumentsEditor } from "./arguments.js";
import { fill, h } from "./dom.js";
import { exactArguments, form, runLink, visible, when } from "./widgets.js";

const NAME = "patternry-name";
const cards = new WeakMap();

/**
 * Makes `list` show these inbox entries. No card is moved or removed, so none comes under a pointer that was aimed at
 * another. One whose request is no longer open says what became of it.
 */
export function showRequests(list, entries, onDecided) {
  const open = new Map(entries.map((entry) => [entry.pending.id, entry]));
  for (const element of list.children) {
    const card = cards.get(element);
    if (open.delete(card.pending.id) !== card.isOpen) card.refresh();
  }
  for (const entry of open.values()) list.append(new Card(entry, onDecided).element);
  list.hidden = !list.hasChildNodes();
}

class Card {
  #body = h("div.stack");
  #isBusy = false;

  constructor({ run_id: runId, task, since, pending }, onDecided) {
    Object.assign(this, { runId, pending, onDecided, isQuestion: pending.question != null });
    const title = this.isQuestion
      ? [pending.agent, " asks"]
      : [pending.agent, " wants to call ", h("code", visible(pending.tool))];
    this.element = h(
      "section.card.request.stack",
      { tabindex: -1 },
      h(
        "div",
        h("div.row.spread", h("h2", title), since && h("span.faint.small", when(since))),
        task != null && h("div.clip.faint.small", h("a", { href: runLink(runId) }, task || runId)),
      ),
      this.#body,
    );
    cards.set(this.element, this);
    this.#open();
  }

  /** Asks the run what became of the request. `refusal` is why this card's own decision was not taken. */
  async refresh(refusal) {
    if (this.#isBusy) return;
    this.#isBusy = true;
    const run = await api(runPath(this.runId)).catch(({ status }) => status === 404 && { pending: [], decisions: [] });
    this.#isBusy = false;
    if (run) this.#show(run, refusal);
  }

  async #decide(decision) {
    if (this.#isBusy) throw new Error("This request is being updated. Look at it again.");
    this.#isBusy = true;
    try {
      const run = await post(`${runPath(this.runId)}/resume`, { decisions: { [this.pending.id]: decision } });
      this.#isBusy = false;
      this.#show(run);
    } catch (error) {
      this.#isBusy = false;
      await this.refresh(error);
      if (this.isOpen) throw error;
    }
    dispatchEvent(new Event("inboxchange"));
    await this.onDecided();
  }

  #show(run, refusal) {
    const isOpen = run.pending.some(({ id }) => id === this.pending.id);
    if (isOpen && !this.isOpen) this.#open();
    if (!isOpen && this.isOpen) this.#close(run, refusal);
  }

  #open() {
    this.isOpen = true;
    this.element.ariaLabel = this.isQuestion ? "Question" : "Approval";
    this.element.classList.remove("closed");
    this.element.style.height = "";
    fill(
      this.#body,
      (this.isQuestion ? question : approval)(this.pending, (decision) => this.#decide(decision)),
    );
  }

  #close(run, refusal) {
    const { element, pending } = this;
    const made = run.decisions.find(({ request }) => request.id === pending.id);
    const hadFocus = element.contains(document.activeElement);
    this.isOpen = false;
    element.ariaLabel = "Closed request";
    element.classList.add("closed");
    if (element.offsetHeight) element.style.height = `${element.getBoundingClientRect().height}px`;
    const outcome = h(
      "div.stack.tight",
      { role: "status" },
      h(
        "p.text",
        refusal && h("b.refused", "Yours had no effect. "),
        made ? [verdict(made, pending), made.edited && ", with changed arguments"] : unanswered(run.status),
        ". ",
        run.status && h("a", { href: runLink(this.runId) }, "Open the run"),
      ),
      typeof made?.decision === "string" && h("p.text", made.decision),
    );
    const asked = this.isQuestion ? h("p.text", pending.question) : callArguments(pending, made?.edited);
    fill(this.#body, outcome, asked);
    if (hadFocus) element.focus({ preventScroll: true });
  }
}

function unanswered(status) {
  const ending = { cancelled: "was cancelled", failed: "failed" }[status] ?? "no longer asks for it";
  return `Not decided: the run ${status ? ending : "was deleted"}`;
}

function verdict({ decision, by, decided_at: at }, request) {
  const said = request.question != null ? "Answered" : decision === true ? "Approved" : "Denied";
  return [said, by && [" by ", visible(by)], at && [", ", when(at)]];
}

const callArguments = ({ arguments: given, defaults, diff }, edited) =>
  edited ? exactArguments({ ...defaults, ...edited }) : [exactArguments(given, defaults), diff && fileChange(diff)];

function fileChange(diff) {
  const tones = { "+": "var(--good)", "-": "var(--bad)" };
  const line = (text) => {
    const element = h("span", visible(text));
    element.style.color = tones[text[0]] ?? "";
    return element;
  };
  return h("pre.diff", { "aria-label": "The change to the file" }, diff.split(/(?<=\n)/).map(line));
}

/** What a person decided, who and when, and what they changed. */
export function decided(made, request) {
  return [
    h("p.text", verdict(made, request)),
    typeof made.decision === "string" && h("p.text", made.decision),
    request.reason && h("p.text.faint.small", "Why it was asked: ", visible(request.reason)),
    made.edited && [h("p.faint.small", "With the arguments changed to"), exactArguments(made.edited)],
  ];
}

export function decisionList(decisions) {
  if (!decisions.length) return null;
  const entry = ({ request, ...made }) =>
    h("div.stack.tight", h("h3", visible(request.question ?? request.tool)), decided(made, request));
  return [h("h2", "Decisions"), decisions.map(entry)];
}

function question(pending, decide) {
  const answer = h("textarea", { rows: 2, required: true, "aria-label": "Your answer", placeholder: "Your answer" });
  return form(
    "form.stack",
    () => decide(answer.value),
    h("p.text", pending.question),
    answer,
    h("div.row", h("button.primary", "Answer")),
  );
}

function approval(pending, decide) {
  const call = h("div.stack", callArguments(pending));
  const reason = h("input", {
    "aria-label": "Reason for denying",
    placeholder: "Why you deny, for the agent",
  });
  const name = nameField();
  let editor = null;

  const toggleEditor = ({ currentTarget: button }) => {
    editor = editor ? null : argumentsEditor({ ...pending.arguments, ...pending.defaults });
    fill(call, editor?.element ?? callArguments(pending));
    button.textContent = editor ? "Undo changes" : "Edit arguments";
    call.querySelector("textarea")?.focus();
  };
  const approve = h("button.primary", "Approve");
  const deny = h("button", "Deny");
  const submit = ({ submitter }) => {
    const [by, why] = [name.value.trim(), reason.value.trim()];
    if (submitter === deny) return decide({ approve: false, by, reason: why });
    if (submitter !== approve) throw new Error("Press Approve or Deny.");
    if (why) throw new Error("The agent reads your reason only with a denial. Press Deny, or clear it to approve.");
    return decide({ approve: true, by, arguments: editor?.read() ?? null });
  };
  // Enter in a field would press the form's first button, which is Approve.
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.target === reason) deny.click();
  };
  // The second click of a double-click was aimed at whatever was here before.
  const onclick = (event) => event.detail > 1 && event.preventDefault();
  const isEditable = Object.keys({ ...pending.arguments, ...pending.defaults }).length > 0;
  const edit = isEditable && h("button.quiet", { type: "button", onclick: toggleEditor }, "Edit arguments");
  return form(
    "form.stack",
    submit,
    pending.reason && h("p.callout.warn", visible(pending.reason)),
    pending.interrupted &&
      h("p.callout.warn", "This call was cut off once, and may have taken effect. Approving runs it again."),
    call,
    h("div.stack.tight", { onkeydown, onclick }, h("div.row", approve, deny, reason), h("div.row.spread", edit, name)),
  );
}

/** The server has no accounts, so the browser remembers who decides. */
function nameField() {
  const oninput = ({ target: { value } }) => {
    localStorage.setItem(NAME, value);
    for (const other of document.querySelectorAll("input.decider")) if (other.value !== value) other.value = value;
  };
  const label = { "aria-label": "Decided by", placeholder: "Your name" };
  return h("input.decider", { ...label, maxlength: 200, value: localStorage.getItem(NAME), oninput });
}
