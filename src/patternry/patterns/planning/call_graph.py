"""A plan as a graph of tool calls, each of which starts the moment that its own inputs are ready."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from patternry.core.agents.context import Context, call_in_place, offer_evidence, retraces_first_edition
from patternry.core.base.json_data import as_text, fingerprint
from patternry.core.parsing.replies import Unreadable
from patternry.core.runtime.branches import Handle
from patternry.core.runtime.call_order import CallOrder, Place
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool, ToolResult
from patternry.patterns.common.actions import may_change_things

MOST_CALLS = 500
"""In one plan."""


@dataclass(frozen=True)
class Notation:
    """How a plan refers to a result. A match of `pattern` with no group is an escape, for its first character."""

    pattern: re.Pattern[str]
    mark: str
    keeps_types: bool = True

    def references(self, value: object) -> Iterator[str]:
        if isinstance(value, str):
            yield from (match[match.lastindex] for match in self.pattern.finditer(value) if match.lastindex)
        elif isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self.references(item)

    def substitute(self, value: Any, result_of: Callable[[str], Any], *, fields: bool = False, key: str = "") -> Any:
        """Replace references at any depth, in one pass. One that is a whole value keeps its result's type.

        With `fields`, a whole value such as `$1.name` is that field of a result that has it. A planner cannot
        see which results are records, so for the argument `name` it is also a plain result itself.
        """
        if isinstance(value, dict):
            return {name: self.substitute(item, result_of, fields=fields, key=name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.substitute(item, result_of, fields=fields) for item in value]
        if not isinstance(value, str):
            return value
        head, _, name = value.partition(".")
        if fields and (start := self.pattern.fullmatch(head)) and start.lastindex:
            record = result_of(start[start.lastindex])
            if isinstance(record, dict) and name in record:
                return record[name]
            if name == key and isinstance(record, str | int | float):
                return record
        if self.keeps_types and (whole := self.pattern.fullmatch(value)) and whole.lastindex:
            return result_of(whole[whole.lastindex])
        return self.pattern.sub(lambda m: as_text(result_of(m[m.lastindex])) if m.lastindex else m[0][0], value)


@dataclass(frozen=True, kw_only=True)
class Planned:
    """One call as the planner wrote it. It waits for the results that it refers to, and for those in `after`."""

    id: str
    tool: str
    arguments: dict[str, Any]
    notation: Notation
    thought: str = ""
    after: Sequence[str] = ()

    @cached_property
    def needs(self) -> list[str]:
        return list(dict.fromkeys([*self.notation.references(self.arguments), *self.after]))


@dataclass(eq=False)
class Node:
    id: str
    """The planner's own, unless an earlier plan had used it."""
    planned: Planned
    inputs: dict[str, Node]
    round: int
    handle: Handle[ToolResult | None] = field(init=False)
    status: Literal["pending", "done", "failed", "skipped"] = "pending"
    """As far as the pattern has seen. A replay sees the same, however the branches happen to run."""
    result: str = ""
    value: Any = None

    @property
    def mark(self) -> str:
        return self.planned.notation.mark.format(self.id)

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.planned.notation.substitute(self.planned.arguments, lambda name: self.inputs[name].mark))

    def to_state(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "tool": self.planned.tool,
            "arguments": self.arguments,
            "needs": [node.id for node in self.inputs.values()],
            "thought": self.planned.thought,
            "round": self.round,
            "status": self.status,
            "result": self.result,
            **({} if self.status != "done" or isinstance(self.value, str) else {"value": self.value}),
        }


class CallGraph:
    """Add a plan's calls as they come, `close_plan`, then read `outcomes`. A later plan builds on the earlier ones."""

    def __init__(self, ctx: Context, tools: Mapping[str, Tool]) -> None:
        self.ctx, self.tools = ctx, tools
        self.nodes: dict[str, Node] = {}
        self._round = 1
        self._earlier: dict[str, Node] = {}
        self._written: dict[str, Node] = {}
        """The open plan's calls, by the ids that it gave them."""
        self._blocked: dict[str, Planned] = {}
        self._problems: list[str] = []
        self._by_identity: dict[str, Node] = {}
        self._order = CallOrder()
        self._changes: list[Node] = []
        """The calls that may have changed what others returned."""
        self._is_repair = self._is_old = False
        self._state: dict[str, dict[str, Any]] = {}
        self._note()

    @property
    def next_number(self) -> int:
        return max((int(name) for name in self.nodes if name.isdecimal()), default=0) + 1

    @property
    def plan_size(self) -> int:
        return len(self._written) + len(self._blocked)

    def reject(self, problem: str) -> None:
        self._problems.append(problem)

    def add(self, planned: Planned) -> None:
        if not self.plan_size:
            self._is_old = retraces_first_edition(self.ctx, skip=-1)  # the step just taken is the planner's
        if planned.id in self._written or planned.id in self._blocked:
            return self.reject(f"{planned.notation.mark.format(planned.id)} is defined twice")
        if self.plan_size >= MOST_CALLS:
            return self.reject(f"it has more than {MOST_CALLS} calls")
        self._blocked[planned.id] = planned
        while ready := next((call for call in self._blocked.values() if all(map(self._find, call.needs))), None):
            self._start(self._blocked.pop(ready.id))
        return None

    def close_plan(self) -> str:
        """What was wrong with the plan, if anything. Its sound calls have started all the same."""
        known = [name for name in (*self._earlier, *self._written) if self._find(name)]
        problems = [*self._problems, *_dangling(list(self._blocked.values()), known)]
        self._earlier, self._written, self._blocked, self._problems = dict(self.nodes), {}, {}, []
        self._round, self._is_repair = self._round + 1, bool(problems)
        return "; ".join(list(dict.fromkeys(problems))[:5])

    async def outcomes(self) -> AsyncGenerator[Node]:
        """The pending calls, as they end. Those that are left when the caller stops reading go on running."""
        pending = {node.handle: node for node in self.nodes.values() if node.status == "pending"}
        endings: AsyncIterator[Handle[ToolResult | None]] = self.ctx.as_completed(pending)
        async for handle in endings:
            node, result = pending[handle], await handle
            if result is None:
                continue
            node.status, node.result = "failed" if result.is_error else "done", result.text
            node.value = result.value
            if result.is_error:
                self._skip_dependents()
            else:
                offer_evidence(self.ctx, result.text)
            self._note(node)
            yield node

    async def run(self, calls: Sequence[Planned]) -> None:
        """A whole plan that `check_plan` has passed. A failure is a result like any other."""
        for call in calls:
            self.add(call)
        async for _ in self.outcomes():
            pass

    def report(self) -> str:
        """Every call with what came of it, for a model."""
        entries = []
        for node in self.nodes.values():
            thought = f"Plan: {node.planned.thought}\n" if node.planned.thought else ""
            written = ", ".join(f"{name}={as_text([value])[1:-1]}" for name, value in node.arguments.items())
            label = {"pending": "Still running.", "done": "Result:", "failed": "Failed:", "skipped": "Not run:"}
            entries.append(f"{thought}{node.mark} = {node.planned.tool}({written})\n{label[node.status]} {node.result}")
        return "\n".join(entry.strip() for entry in entries) or "(none)"

    def _find(self, name: str) -> Node | None:
        node = self._written.get(name) or (None if name in self._blocked else self._earlier.get(name))
        return node if node and node.status in ("pending", "done") else None

    def _start(self, planned: Planned) -> None:
        inputs = {name: node for name in planned.needs if (node := self._find(name))}
        name = str(self.next_number) if planned.id in self.nodes else planned.id
        node = Node(name, planned, inputs, self._round)
        identity, tool = fingerprint(planned.tool, node.arguments), self.tools.get(planned.tool)
        twin = self._by_identity.get(identity)
        if twin := self._restated(node, twin, tool):
            self._written[planned.id] = twin
            return
        node.handle = self.ctx.spawn(self._run(node, self._order.join(tool), fields=not self._is_old))
        self._changes += [node] * may_change_things(tool)
        self.nodes[name] = self._written[planned.id] = self._by_identity[identity] = node
        self._note(node)

    def _restated(self, node: Node, twin: Node | None, tool: Tool | None) -> Node | None:
        """The call of an earlier plan that `node` only writes down again. Any other call really runs."""
        if not twin or twin.round == self._round or twin.status not in ("pending", "done") or (tool and tool.poll):
            return None
        if self._is_old or tool is None:
            return twin
        if self._is_repair and not tool.read_only:  # asked to mend a plan, a model often writes all of it again
            same_line = self._earlier.get(node.planned.id)
            if same_line and (same_line.planned.tool, same_line.arguments) == (node.planned.tool, node.arguments):
                return same_line if same_line.status in ("pending", "done") else None
        is_write = tool.read_only is False or tool.once or tool.approval
        if is_write and (self._is_repair or twin.status == "pending"):
            return twin
        is_fresh = all(
            other is twin or (other.round < twin.round and other.status == "done") for other in self._changes
        )
        return twin if is_fresh and (tool.cache or self._is_repair or twin.status == "pending") else None

    async def _run(self, node: Node, place: Place, *, fields: bool) -> ToolResult | None:
        with place:
            return await self._call(node, place, fields)

    async def _call(self, node: Node, place: Place, fields: bool) -> ToolResult | None:
        values = {}
        for name, source in node.inputs.items():
            result = await source.handle
            if result is None or result.is_error:
                return None
            values[name] = result.value
        arguments = node.planned.notation.substitute(node.planned.arguments, values.__getitem__, fields=fields)
        if tool := self.tools.get(node.planned.tool):
            arguments = _with_text_where_due(arguments, tool)
        return await call_in_place(self.ctx, ToolCall(name=node.planned.tool, arguments=arguments), self.tools, place)

    def _skip_dependents(self) -> None:
        for node in self.nodes.values():  # inputs come before the calls that need them
            lost = next((source for source in node.inputs.values() if source.status in ("failed", "skipped")), None)
            if lost and node.status == "pending":
                node.status, node.result = "skipped", f"it needs {lost.mark}."
                self._state[node.id] = node.to_state()

    def _note(self, changed: Node | None = None) -> None:
        if changed:
            self._state[changed.id] = changed.to_state()
        self.ctx.note(calls=list(self._state.values()))


def check_plan(calls: Sequence[Planned]) -> Sequence[Planned]:
    """Refuse a whole plan, before any of it runs, unless every call in it can."""
    if len(calls) > MOST_CALLS:
        raise Unreadable(f"it has more than {MOST_CALLS} calls")
    left: dict[str, Planned] = {}
    for call in calls:
        if left.setdefault(call.id, call) is not call:
            raise Unreadable(f"{call.notation.mark.format(call.id)} is defined twice")
    needs, known = {call.id: set(call.needs) for call in calls}, set[str]()
    while ready := [name for name in left if needs[name] <= known]:
        known.update(left.pop(name).id for name in ready)
    if left:
        raise Unreadable("; ".join(_dangling(list(left.values()), known)[:5]))
    return calls


def _dangling(blocked: Sequence[Planned], known: Collection[str]) -> list[str]:
    """Why calls could never start: references to nothing or, failing that, a cycle."""
    defined = {*known, *(call.id for call in blocked)}
    unknown = [
        f"{call.notation.mark.format(call.id)} uses {call.notation.mark.format(name)}, which has no result"
        for call in blocked
        for name in call.needs
        if name not in defined
    ]
    unknown += [
        f"{call.notation.mark.format(call.id)} uses its own result: give it a value, or an earlier call's result"
        for call in blocked
        if call.id in call.needs
    ]
    marks = ", ".join(call.notation.mark.format(call.id) for call in blocked)
    return unknown or ([f"there is a cycle among {marks}"] if blocked else [])


def _with_text_where_due(arguments: dict[str, Any], tool: Tool) -> dict[str, Any]:
    """A result keeps its type, except where the tool takes text."""
    forms = tool.parameters.get("properties", {})
    texts = {name for name, form in forms.items() if isinstance(form, dict) and form.get("type") == "string"}
    return {name: as_text(v) if name in texts and v is not None else v for name, v in arguments.items()}
