"""A stored run as a tree of steps, and its result, read from the records alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, cast

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.journal.recording import STEP_KINDS, Recording, ancestors, place_in_tree, spent_by
from patternry.core.journal.store import Record
from patternry.core.types.messages import Message
from patternry.core.types.result import Pending, Result, Status
from patternry.core.types.usage import Usage


class Step(msgspec.Struct, kw_only=True):
    """One node of the tree. `start` is Unix time, and `seconds` leaves out the waits for a person.

    | kind | name | input | output | details |
    |---|---|---|---|---|
    | `agent` | its label | the task | the answer | `pattern`, `reason`, `state` |
    | `model` | the model | the request's last message | the reply | `calls`, `role`, `finish`, `closing`, `tools` |
    | `tool` | the tool | the arguments | the result | `attempts`, `pending`, `decision` |
    | `step` | the function | | its value | |
    | `question` | the action, if any | the arguments or the question | the decision | `pending`, `decision` |

    A decision comes with `by`, `decided_at` and any `edited` arguments.
    `state` is a result's status, `running`, or `denied`.
    """

    key: str
    kind: str
    name: str = ""
    agent: str = ""
    state: str = "done"
    input: Any = None
    output: Any = None
    usage: Usage = msgspec.field(default_factory=Usage)
    start: float = 0.0
    seconds: float = 0.0
    details: dict[str, Any] = {}
    children: list[Step] = []

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Step]]:
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)

    def to_dict(self) -> dict[str, Any]:
        nested = {"usage": self.usage.to_dict(), "children": [child.to_dict() for child in self.children]}
        return msgspec.structs.asdict(self) | nested


class Trace:
    def __init__(self, records: Sequence[Record], run_id: str) -> None:
        self.run_id = run_id
        self.past = Recording(records)

    @property
    def metadata(self) -> dict[str, Any]:
        return self.past.metadata

    @cached_property
    def result(self) -> Result:
        """A declared `output` comes as plain data. The status is `running` until the run ends."""
        past, end = self.past, self.past.end
        if end is None:
            return Result(
                text="",
                output=None,
                status=cast("Status", "running"),
                usage=usage_under(past, ""),
                run_id=self.run_id,
                messages=past.task.messages,
                state=past.states.get("", {}),
                pending=past.open_requests,
                workspace=past.settings["workspace"],
            )
        text = past.message(end["answer"]).text
        return Result(
            text=text,
            output=end.get("output", text),
            status=end["status"],
            reason=end["reason"],
            usage=msgspec.convert(end["usage"], Usage),
            run_id=self.run_id,
            messages=past.thread(end["messages"]),
            state=past.states.get("", {}),
            pending=past.open_requests if end["status"] == "waiting" else [],
            workspace=end["workspace"],
            unread=(past.fact("unread") or {}).get("texts", []),
        )

    @cached_property
    def steps(self) -> dict[str, Step]:
        """By key, in the order of the tree. Parallel branches show in the keys: 2.1.1 ran beside 2.2.1."""
        past = self.past
        history: dict[str, list[Record]] = defaultdict(list)
        for record in past.records:
            standing = past.standing.get(record.key) if record.kind in STEP_KINDS else None
            if standing and record.data["digest"] == standing.data["digest"] and record.seq <= standing.seq:
                history[record.key].append(record)
        own: dict[str, Usage] = defaultdict(Usage)
        for record in past.charges[""]:
            own[record.key] += spent_by(record)

        steps = {"": self._unstarted()}
        for key in sorted(history, key=place_in_tree):
            step = steps[key] = self._step(history[key])
            step.usage = own[key] + usage_under(past, key)
            if key:
                parent = next(steps[above] for above in ancestors(key) if above in steps)
                step.agent = step.agent or parent.agent
                parent.children.append(step)
        for step in reversed(steps.values()):
            if step.state == "running":
                step.state = self._unfinished_state(step)
        return steps

    @property
    def root(self) -> Step:
        return self.steps[""]

    def model_input(self, key: str) -> list[Message]:
        """Every message of the request at step `key`."""
        record = self.past.steps.get(key)
        if record is None or "thread" not in record.data:
            raise ConfigError(f"Step {key!r} is no finished model call.")
        return self.past.thread(record.data["thread"])

    def to_dict(self) -> dict[str, Any]:
        """The result's fields, with the tree under `trace`."""
        past = self.past
        about = {"agent": past.start["agent"], "pattern": past.start["pattern"], "task": past.task.text}
        about |= {"session": past.session, "user": past.start.get("user")}
        return self.result.to_dict() | about | {"forked_from": past.fact("fork"), "trace": self.root.to_dict()}

    def _unstarted(self) -> Step:
        name, first = self.past.start["agent"], self.past.records[0]
        return Step(
            key="", kind="agent", name=name, agent=name, state="running", input=self.past.task.text, start=first.at
        )

    def _unfinished_state(self, step: Step) -> str:
        past, status = self.past, self.result.status
        if not step.key:
            return status
        if past.was_cancelled(step.key):
            return "cancelled"
        if any(("timeout", above) in past.facts for above in ancestors(step.key)):
            return "limit"
        if any(child.state == "waiting" for child in step.children):
            return "waiting"
        if past.end is None:
            return "running"
        return "limit" if status == "limit" else "cancelled"

    def _step(self, records: Sequence[Record]) -> Step:
        first, last = records[0], records[-1]
        step = Step(key=last.key, kind="model", agent=last.data.get("agent", ""), start=first.at)
        if last.kind == "agent":
            self._fill_agent(step, last)
        elif any("tool" in record.data or record.kind == "question" for record in records):
            self._fill_call(step, records)
        elif "name" in last.data:
            step.kind, step.name, step.output = "step", last.data["name"], last.data.get("value")
        else:
            self._fill_model(step, last)
        if "seconds" in last.data:
            step.seconds = last.data["seconds"]
            step.start = min(first.at, last.at - step.seconds)
        if last.kind in ("limit", "failure"):
            step.state = "limit" if last.kind == "limit" else "failed"
            step.output = last.data.get("reason") or last.data.get("error")
        return step

    def _fill_agent(self, step: Step, record: Record) -> None:
        past, result = self.past, self.past.result_of(record.key)
        step.kind, step.name, step.agent = "agent", record.data["name"], record.data["name"]
        step.input, step.details = past.last_of(record.data["task"]).text, {"pattern": record.data["pattern"]}
        step.seconds = round((result or past.records[-1]).clock - record.clock, 4)
        if result:
            step.state, step.output = result.data["status"], past.message(result.data["answer"]).text
            step.details |= {"reason": result.data["reason"], "state": past.states[record.key]}
        if result is None or not step.key or step.state == "waiting":
            step.state = "running"  # settled later, from the steps below it or from the run's end

    def _fill_model(self, step: Step, record: Record) -> None:
        past, data = self.past, record.data
        if record.kind == "line":
            step.state, step.output = "running", "\n".join(past.lines[record.key, data["digest"]])
            return
        step.input = past.last_of(data["thread"]).text
        if record.kind == "model":
            reply = past.message(data["reply"])
            step.name, step.output = data["model"], reply.text
            step.details = {name: data[name] for name in ("role", "finish", "closing", "tools") if name in data}
            step.details["calls"] = [{"name": call.name, "arguments": call.arguments} for call in reply.calls]

    def _fill_call(self, step: Step, records: Sequence[Record]) -> None:
        step.kind, step.state, began = "tool", "running", None
        for record in records:
            data = record.data
            step.name, step.agent = data.get("tool", step.name), data.get("agent", step.agent)
            step.input = data.get("arguments", step.input)
            if record.kind == "question":
                self._fill_request(step, record)
            elif record.kind == "intent":
                began, step.state, step.details["attempts"] = record, "running", data["attempt"]
                step.start = record.at
            elif record.kind == "tool":
                message = self.past.message(data["message"])
                step.output, step.seconds = message.text, round(record.clock - (began or record).clock, 4)
                step.state = "denied" if step.state == "denied" else "failed" if message.is_error else "done"

    def _fill_request(self, step: Step, record: Record) -> None:
        pending = msgspec.convert(record.data["pending"], Pending)
        made = self.past.facts.get(("decision", pending.id))
        decision = made.data["value"] if made else None
        step.name, step.agent, step.input = pending.tool or "", pending.agent, pending.question or pending.arguments
        step.details |= {"pending": record.data["pending"], "decision": decision}
        if made:
            step.details |= {"by": made.data.get("by", ""), "decided_at": made.at}
            step.details |= {"edited": made.data["arguments"]} if "arguments" in made.data else {}
        if decision is None:
            step.state = "waiting" if any(pending.id == open.id for open in self.result.pending) else "cancelled"
        else:
            step.state = "running" if decision is True or pending.question is not None else "denied"
        if "tool" not in record.data:
            step.kind, step.output = "question", decision
            step.state = "done" if step.state == "running" else step.state


def usage_under(past: Recording, key: str) -> Usage:
    return sum(map(spent_by, past.charges.get(key, ())), Usage())


def build_trace(records: Sequence[Record], run_id: str = "") -> Trace:
    return Trace(records, run_id)
