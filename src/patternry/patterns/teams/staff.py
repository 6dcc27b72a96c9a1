"""A supervisor's members: hands each its work, and keeps what came back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ReplyError
from patternry.core.base.json_data import fingerprint
from patternry.core.parsing.replies import Unreadable, read_object
from patternry.core.types.messages import Message, Task, ToolCall, assistant, user
from patternry.core.types.result import Escalation, Status
from patternry.core.types.tool import Tool, describe_tools
from patternry.patterns.common.endings import Gap
from patternry.patterns.teams.code_executor import CodeExecutor
from patternry.patterns.teams.decisions import USER, Decision
from patternry.patterns.teams.members import describe


@dataclass(frozen=True, kw_only=True)
class Report:
    number: int
    member: str
    text: str
    status: Status = "done"
    reason: str = ""
    is_new: bool = True
    """False if it failed, or if this member has reported just the same before."""


class Staff:
    def __init__(self, ctx: Context, members: Mapping[str, Agent | Tool], *, ask_user: bool) -> None:
        self._ctx = ctx
        self._tools = {name: member for name, member in members.items() if isinstance(member, Tool)}
        self._agents = {name: member for name, member in members.items() if not isinstance(member, Tool)}
        self._user = [USER] if ask_user and USER not in map(str.casefold, members) else []
        self.tools = {name: member for name, member in members.items() if isinstance(member, Tool)}
        self.reports: list[Report] = []
        self._last_exchange: dict[str, list[Message]] = {}
        self._seen: set[str] = set()

    @property
    def _members(self) -> dict[str, Agent | Tool]:
        return {**self._ctx.shown(self._tools), **self._agents}

    @property
    def choices(self) -> list[str]:
        return [*self._members, *self._user]

    @property
    def roster(self) -> str:
        return "\n".join(f"- {name}: {self._describe(self._members.get(name))}" for name in self.choices)

    @property
    def gaps(self) -> list[Gap]:
        """The agents' work that was lost, with none finished after it that could make up for it."""
        lost = takewhile(lambda report: report.status != "done", reversed(self.reports))
        return [
            Gap(f"The work of {report.member}", report.status, report.reason)
            for report in reversed(list(lost))
            if isinstance(self._members.get(report.member), Agent)
        ]

    def writes(self, name: str) -> bool:
        """Whether the member reports in its own words, and not with a tool's or a program's output."""
        return not isinstance(self._members.get(name), Tool | CodeExecutor)

    def _describe(self, member: Agent | Tool | None) -> str:
        if member is None:
            return self._ctx.prompt("user")
        if isinstance(member, Agent):
            return describe(member)
        ctx = self._ctx
        if ctx.is_small("supervisor") and "tool" not in ctx.agent.prompts and not retraces_first_edition(ctx):
            return describe_tools({member.name: member}).removeprefix("- ")
        return self._ctx.prompt("tool", description=member.description, schema=member.parameters)

    def start_afresh(self) -> None:
        self._last_exchange.clear()

    async def assign(self, name: str, decision: Decision) -> Report:
        member = self._members.get(name)
        status: Status
        if member is None:
            text, status, reason = await self._ctx.ask_human(decision.text), "done", ""
        elif isinstance(member, Tool):
            text, status, reason = await self._call(member, decision)
        else:
            text, status, reason = await self._run(member, decision)
        # A tool may well say "ok" to many different calls.
        identity = fingerprint(name, text, "" if isinstance(member, Agent) else decision.text)
        is_new = status != "failed" and identity not in self._seen
        self._seen.add(identity)
        number = len(self.reports) + 1
        self.reports.append(Report(number=number, member=name, text=text, status=status, reason=reason, is_new=is_new))
        return self.reports[-1]

    def _needed(self, numbers: tuple[int, ...]) -> list[Message]:
        reports = [self.reports[number - 1] for number in numbers]
        return [assistant(report.text, report.member) for report in reports if report.text]

    async def _run(self, member: Agent, decision: Decision) -> tuple[str, Status, str]:
        needs = decision.needs
        if not needs and self.reports and isinstance(member, CodeExecutor):
            needs = (len(self.reports),)  # "run it" can only mean the latest code
        own = self._last_exchange.get(member.label, [])  # so that work can be sent back
        history = [*own, *(message for message in self._needed(needs) if message not in own)]
        task = Task(decision.text, self._ctx.task.images, history, self._ctx.task.files)
        result = await self._ctx.run(member, task, role="member", quiet=True, check=False)
        if result.status == "needs_human":
            raise Escalation(result)
        if result.text:
            self._last_exchange[member.label] = [user(decision.text), assistant(result.text, member.label)]
        return result.text, result.status, result.reason

    async def _call(self, tool: Tool, decision: Decision) -> tuple[str, Status, str]:
        try:
            call = ToolCall(name=tool.name, arguments=await self._arguments(tool, decision))
            result = await self._ctx.call(call, self._tools)
        except ReplyError as error:
            return "", "failed", str(error)
        return ("", "failed", result.text) if result.is_error else (result.text, "done", "")

    async def _arguments(self, tool: Tool, decision: Decision) -> dict[str, Any]:
        """Those that the task spells out. A task in words is turned into them by one more model call."""
        properties = tool.parameters.get("properties", {})
        try:
            given = read_object(decision.text)
        except Unreadable:
            given = {}
        if given.keys() & properties.keys() or not properties:
            return given
        if [schema.get("type") for schema in properties.values()] == ["string"] and not decision.needs:
            return dict.fromkeys(properties, decision.text)
        prompt = self._ctx.prompt("arguments", tool=tool.name, schema=tool.parameters, task=decision.text)
        request = Task(prompt, history=self._needed(decision.needs))
        reply = await self._ctx.ask(request, role="supervisor", schema=tool.parameters, read=read_object, quiet=True)
        return dict(reply.value)
