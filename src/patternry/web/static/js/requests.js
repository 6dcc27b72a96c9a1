// Approvals and questions, as cards on which a person decides.

import { post, runPath } from "./api.js";
import { h } from "./dom.js";
import { action, exactArguments, form, runLink, visible, when } from "./widgets.js";

/** Makes `list` show these inbox entries. A card that stays is not touched, so what is being typed in it stays too. */
export function showRequests(list, entries, onDecided) {
  const wanted = new Map(entries.map((entry) => [entry.pending.id, entry]));
  for (const card of [...list.children]) if (!wanted.delete(card.dataset.id)) card.remove();
  for (const entry of wanted.values()) list.append(requestCard(entry, onDecided));
  list.hidden = !entries.length;
}

function requestCard({ run_id: runId, task, since, pending }, onDecided) {
  const decide = async (decision) => {
    await post(`${runPath(runId)}/resume`, { decisions: { [pending.id]: decision } });
    dispatchEvent(new Event("inboxchange"));
    document.querySelector("main").focus({ preventScroll: true });
    await onDecided();
  };
  const isQuestion = pending.question != null;
  const title = isQuestion
    ? [pending.agent, " asks"]
    : [pending.agent, " wants to call ", h("code", visible(pending.tool))];
  return h(
    "section.card.request.stack",
    { "data-id": pending.id, "aria-label": isQuestion ? "Question" : "Approval" },
    h(
      "div",
      h("div.row.spread", h("h2", title), since && h("span.faint.small", when(since))),
      task != null && h("div.clip.faint.small", h("a", { href: runLink(runId) }, task || runId)),
    ),
    isQuestion ? question(pending, decide) : approval(pending, decide),
  );
}

/** What a person decided, who and when, and what they changed. */
export function decided({ decision, by, decided_at: at, edited }, request) {
  const said = request.question != null ? "Answered" : decision === true ? "Approved" : "Denied";
  return [
    h("p.text", said, by && [" by ", visible(by)], at && [", ", when(at)]),
    typeof decision === "string" && h("p.text", decision),
    request.reason && h("p.text.faint.small", "Why it was asked: ", visible(request.reason)),
    edited && [h("p.faint.small", "With the arguments changed to"), exactArguments(edited)],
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
  const reason = h("input", {
    "aria-label": "Reason for denying",
    placeholder: "A reason for denying, which the agent reads",
  });
  // Approve is no submit button: Enter in the reason's field must deny.
  const approve = h("button.primary", { type: "button", onclick: action(() => decide(true)) }, "Approve");
  return form(
    "form.stack",
    () => decide(reason.value.trim() || false),
    pending.reason && h("p.callout.warn", visible(pending.reason)),
    pending.interrupted &&
      h("p.callout.warn", "This call was cut off once, and may have taken effect. Approving runs it again."),
    exactArguments(pending.arguments),
    h("div.row", approve, h("button", "Deny"), reason),
  );
}
