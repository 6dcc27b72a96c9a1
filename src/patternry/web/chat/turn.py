"""One turn of a conversation, as a person follows it: what was said and called between the message and the answer."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from typing import Any

from patternry.core.journal.store import Store
from patternry.core.journal.trace import Step, Trace
from patternry.core.runtime.run import inbox_key

_DECISION = ("decision", "by", "decided_at", "edited")


async def turn_of(trace: Trace, store: Store) -> dict[str, Any]:
    past, inbox = trace.past, await store.entries(inbox_key(trace.run_id))
    return {
        "entries": await asyncio.to_thread(entries_of, trace),
        "queued": [
            entry.data["text"] for entry in inbox if entry.data and entry.key.rpartition("/")[2] not in past.sent
        ],
        "files": [file.name for file in past.task.files],
        "images": len(past.task.images),
        "offered_as": (past.metadata.get("web") or {}).get("agent"),
    }


def entries_of(trace: Trace) -> list[dict[str, Any]]:
    """In the order of the tree. A message that was sent to the run stands before the model call that first saw it."""
    past, entries, told = trace.past, list[dict[str, Any]](), 0
    sent = [{"kind": "message", "key": name, "text": text} for name, text in past.sent.items()]
    for step in trace.steps.values():
        heard = max(told, (past.fact("steer", step.key) or {}).get("count", 0))
        entries += [*sent[told:heard], *_of_step(step)]
        told = heard
    return entries + [entry for entry in sent[told:] if entry["text"] not in trace.result.unread]


def _of_step(step: Step) -> Iterator[dict[str, Any]]:
    about, details = {"key": step.key, "agent": step.agent}, step.details
    if step.kind == "model" and details.get("calls") and step.output.strip():
        yield about | {"kind": "remark", "text": step.output}
    elif step.kind in ("tool", "question"):
        made = {name: details.get(name) for name in _DECISION} if details.get("decision") is not None else None
        yield about | {
            "kind": step.kind,
            "name": step.name,
            "input": step.input,
            "text": step.output if isinstance(step.output, str) else "",
            "status": step.state,
            "began": "attempts" in details,
            "decided": made and made | {"request": details["pending"]},
        }
