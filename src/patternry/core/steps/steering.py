"""Messages that are sent to a run under way. Which of them each model call saw is journaled."""

from __future__ import annotations

from msgspec.structs import replace

from patternry.core.journal.store import Entry
from patternry.core.runtime.frame import ASIDE, Frame
from patternry.core.runtime.run import Run
from patternry.core.runtime.scope import current_scope
from patternry.core.steps.hooked import as_heard_by, before_message
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import user
from patternry.core.types.signals import Halted


async def hear(frame: Frame, conversation: Conversation, role: str | None) -> None:
    """Add the messages that the conversation lacks, before its next model call."""
    run, journal, key = frame.run, frame.journal, current_scope().coming_key
    if not frame.hears:
        return
    recorded = journal.past.fact("steer", key) or {}
    if "blocked" in recorded:
        raise Halted(recorded["blocked"])
    if key in journal.past.steps or journal.offline or run.store is None:
        count = recorded.get("count", 0)
    else:
        if entries := await run.store.entries(run.inbox):
            try:
                await _take(frame, entries)
            except Halted as halted:
                journal.write("steer", key, {"blocked": str(halted)})
                raise
        if count := len(run.sent):
            journal.write("steer", key, {"count": count})
    for name, text in [*run.sent.items()][conversation._heard : count]:
        text = await as_heard_by(frame, name, text)
        if user(text) not in frame.task.history[len(frame.root.task.history) :]:  # from a worker's earlier try
            conversation._pin(user(text))
        conversation._heard += 1
    if role not in ASIDE:
        run.heard = max(run.heard, count)


async def _take(frame: Frame, entries: list[Entry]) -> None:
    run, root = frame.run, frame.root
    async with run.listening:
        for entry in entries:
            if (name := entry.key.rpartition("/")[2]) not in run.sent:
                run.sent[name] = await before_message(root, name, (entry.data or {})["text"])
                frame.journal.write("sent", name, {"text": run.sent[name]})
                run.emit("message", frame.key, frame.label, run.sent[name])


def _was_blocked(run: Run, name: str) -> bool:
    return "blocked" in (run.journal.fact("hook", f"{name}/before_run") or {})


async def collect_unread(run: Run) -> list[str]:
    """Empty the inbox of a run that has ended. Whoever removes a message answers for it: we, or else its sender."""
    journal = run.journal
    if journal.offline and (recorded := journal.fact("unread")):
        return [*recorded["texts"]]
    if run.store is None or not (entries := await run.store.entries(run.inbox)):
        return []
    late = {entry.key: (entry.data or {})["text"] for entry in entries if entry.key.rpartition("/")[2] not in run.sent}
    late = {key: text for key, text in late.items() if not _was_blocked(run, key.rpartition("/")[2])}
    unheard = [*run.sent.values()][run.heard :]

    async def record() -> list[str]:
        if (texts := [*unheard, *late.values()]) or journal.fact("unread"):
            journal.write("unread", "", {"texts": texts})
            await journal.sync()
        return texts

    unread = await record()  # first, so that a kill loses none
    for entry in () if journal.offline else entries:
        if not await run.store.change_entries([replace(entry, data=None)]) and late.pop(entry.key, None):
            unread = await record()
    return unread
