"""What a run did, as messages that any provider accepts: each tool call of any of its agents, with one result."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from patternry.core.base.json_data import fingerprint
from patternry.core.journal.recording import STEP_KINDS, Recording, ancestors, place_in_tree
from patternry.core.journal.store import Record
from patternry.core.types.conversation import without_bound_reasoning
from patternry.core.types.messages import Message, ToolCall, assistant, user

_NOT_RUN = "This call did not run."
_UNFINISHED = {
    "question": "This call has not run: it is waiting for a person's approval.",
    "intent": "This call was cut off, and may or may not have taken effect.",
}


def finished_steps(past: Recording) -> list[str]:
    decided = past.decisions
    return [
        key
        for key, record in past.standing.items()
        if record.kind == "tool" or (_is_question(record) and record.data["pending"]["id"] in decided)
    ]


def work_of(
    past: Recording, *, below: str = "", leaving_out: Collection[str] = (), heard: int = 0, ids: Collection[str] = ()
) -> list[Message]:
    """Calls with their results, answered questions and sent messages, in order. No call has one of `ids`.

    With `below`, only the work under that step, and no sent messages. The first `heard` of those are left out.
    """
    return _Work(past, below, leaving_out, heard, {"", *ids}).messages()


def _is_question(record: Record) -> bool:
    return record.kind == "question" and "tool" not in record.data


class _Work:
    def __init__(self, past: Recording, below: str, leaving_out: Collection[str], heard: int, ids: set[str]) -> None:
        self._past, self._ids, self._is_whole = past, ids, not leaving_out
        self._hears = not below
        steps = {key: record for key, record in past.standing.items() if not below or key.startswith(f"{below}.")}
        every_call = {key for key, record in steps.items() if "tool" in record.data}
        # What an agent did as a tool is that tool's own business.
        self._steps = {
            key: record
            for key, record in sorted(steps.items(), key=lambda item: place_in_tree(item[0]))
            if every_call.isdisjoint(ancestors(key)) and key not in leaving_out
        }
        self._arguments = {
            r.key: r.data["arguments"] for r in past.records if r.kind in STEP_KINDS and "arguments" in r.data
        }
        self._results: dict[str, Message] = {}
        self._told: set[str] = set()
        self._heard = heard

    def messages(self) -> list[Message]:
        return [message for key, record in self._steps.items() for message in self._of_step(key, record)]

    def _of_step(self, key: str, record: Record) -> Iterator[Message]:
        past, data = self._past, record.data
        if (count := (past.fact("steer", key) or {}).get("count", 0)) > self._heard and self._hears:
            yield from map(user, [*past.sent.values()][self._heard : count])
            self._heard = count
        if record.kind == "model" and "tools" in data and self._is_whole:
            if (reply := past.message(data["reply"])).calls:
                yield from self._paired(without_bound_reasoning(reply), self._steps_of_calls(key, reply))
        elif "tool" in data and key not in self._told:
            arguments = self._arguments.get(key) or data.get("pending", {}).get("arguments") or {}
            call = ToolCall(name=data["tool"], arguments=arguments)
            yield from self._paired(Message(role="assistant", calls=(call,)), [key])
        elif _is_question(record) and (answer := past.fact("decision", data["pending"]["id"])):
            question, asker = data["pending"]["question"], past.steps.get(key.rpartition(".")[0])
            # Human quotes the conversation, so keeping its questions would double the history at each turn.
            if asker and asker.data.get("pattern") == "human":
                yield from [user(answer["value"])] if asker.key else ()
            elif question:
                yield from (assistant(question), user(answer["value"]))

    def _steps_of_calls(self, key: str, reply: Message) -> list[str | None]:
        """A reply's calls are the next step, or begin the branches of the next step."""
        scope, dot, place = key.rpartition(".")
        following = f"{scope}{dot}{int(place) + 1}"
        found: list[str | None] = []
        for number, call in enumerate(reply.calls, 1):
            digest = fingerprint("tool", call.name, call.arguments)
            keys = (k for k in (f"{following}.{number}.1", following) if k in self._steps and k not in found)
            found.append(next((k for k in keys if self._steps[k].data["digest"] == digest), None))
        return found

    def _paired(self, reply: Message, keys: list[str | None]) -> Iterator[Message]:
        calls, results = [], []
        for call, key in zip(reply.calls, keys, strict=True):
            while call.id in self._ids:
                call = replace(call, id=f"call_{fingerprint(self._past.start['task'], key, call.id)[:16]}")
            self._ids.add(call.id)
            self._told.add(key or "")
            if result := self._result(call, key):
                calls.append(call)
                results.append(replace(result, name=call.name, call_id=call.id))
        if calls:
            yield reply if tuple(calls) == reply.calls else replace(reply, calls=tuple(calls), opaque=None)
            yield from results

    def _result(self, call: ToolCall, key: str | None) -> Message | None:
        """None for a call that took no step of its own and was not answered from an earlier one."""
        digest = fingerprint(call.name, call.arguments)
        if key is None:
            return self._results.get(digest)
        record = self._steps[key]
        if record.kind == "tool":
            self._results[digest] = self._past.message(record.data["message"])
            return self._results[digest]
        if record.kind == "question" and record.data["attempt"]:
            return Message(
                role="tool", text=f"{_UNFINISHED['intent']} A person has been asked about it.", is_error=True
            )
        is_open = record.kind != "question" or (self._past.end or {}).get("status", "waiting") == "waiting"
        text = _UNFINISHED.get(record.kind, _NOT_RUN) if is_open else _NOT_RUN
        return Message(role="tool", text=text, is_error=record.kind != "question")
