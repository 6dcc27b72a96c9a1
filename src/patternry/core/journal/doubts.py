"""Calls that timed out or were cut off. An identical call is a second try, under the same key."""

from __future__ import annotations

import re
from typing import Any

import msgspec

from patternry.core.base.json_data import fingerprint
from patternry.core.journal.recording import Recording


class Doubt(msgspec.Struct, frozen=True):
    tool: str
    arguments: dict[str, Any]


def idempotency_key(run_id: str, step: str, digest: str) -> str:
    return fingerprint(run_id, step, digest)


def open_doubts(past: Recording, run_id: str) -> dict[str, Doubt]:
    """By idempotency key, oldest first."""
    doubts: dict[str, Doubt] = {}
    intents: dict[str, dict[str, Any]] = {}
    for record in past.records:
        if record.kind == "intent":
            intents[record.key] = record.data
        elif record.kind in ("tool", "cut_off") and (intent := intents.get(record.key)):
            data = record.data
            if data.get("unknown") or (record.seq < past.first_edition and _timed_out(past, data)):
                key = data.get("unknown") or idempotency_key(run_id, record.key, data["digest"])
                doubts[key] = Doubt(intent["tool"], intent["arguments"])
            doubts.pop(data.get("settles", ""), None)
    return doubts


def _timed_out(past: Recording, result: dict[str, Any]) -> bool:
    """The first edition said so only in words."""
    message = past.fact("message", result["message"]) or {}
    return bool(message.get("is_error") and re.fullmatch(r".+ timed out after \S+ seconds\.", message["text"]))
