"""A supervisor hands out work, judges what comes back, and replans when it stalls (Magentic-One, arXiv 2411.04468)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, offer_evidence, retraces_first_edition
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.base.text import shorten
from patternry.core.parsing.edition import reading_as_first_edition
from patternry.core.parsing.replies import Unreadable
from patternry.core.runtime.toolsets import check_tools, flatten
from patternry.core.types.conversation import Conversation
from patternry.core.types.messages import Task, user
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolLike
from patternry.patterns.common.actions import is_miss
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import end_if_incomplete
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.common.worked_example import FAILED, worked_example
from patternry.patterns.teams.decisions import DONE, USER, Decision, brief_schema, decision_schema, read_decision
from patternry.patterns.teams.members import check_list, team_of
from patternry.patterns.teams.staff import Report, Staff
from patternry.patterns.teams.transcript import Turns

_CUE_CHARS = 300

PROMPTS = {
    "supervise": """You lead a team. Its members:
{members}

Each turn, reply with JSON that has these fields:
reasoning: one sentence on what is known and what is still missing.
selected: the member who works next, or "done" once you can answer.
task: a complete instruction for that member, who cannot see this conversation. Send poor work back with what to fix.
needs: the numbers of the earlier results that the member has to see.
progress: false if the team is stuck or going in circles, else true.
answer: with "done", the full final answer. Otherwise leave it empty.""",
    "supervise_briefly": 'You lead a team, one step at a time, replying in JSON. "selected" is a member. Its "task" is '
    'a full request in words or, for a tool, its arguments. When the results complete the job, give the "answer".\n\n'
    + worked_example(
        '{"reasoning": "{thought}", "selected": "{tool}", "task": {"{argument}": "{value}"}}\n'
        "Result from {tool}: {result}",
        '{"reasoning": "{thought}", "answer": "{answer}"}',
    )
    + "\n\nYour members:\n{members}",
    "next_briefly": "Go on from this result. The job was: {task}",
    "failed": FAILED,
    "first": "Select the member who is best placed to start on this.",
    "next": 'If the results so far complete the job, select "done" and give the answer. If not, select who works next.',
    "worker": "Does any one piece of thinking or writing.",
    "user": "The person who gave the task. Ask only when you cannot go on without their reply.",
    "tool": "{description} It is a tool: its task is its arguments, as JSON that matches {schema}",
    "arguments": "Write the arguments for the tool {tool}, as JSON that matches {schema}\n\nIts task: {task}",
    "result": "Result {number}, from {member}:\n{text}",
    "stopped": "Result {number}: {member} did not finish. {reason}\n{text}",
    "replan": "The team is making no progress. In plain text, list the facts established so far with the numbers of "
    "their results, say what went wrong, and write a short new plan that avoids it.",
    "new_plan": "An earlier attempt stalled. Go on from these notes:\n{plan}",
    "closing": "No more work can be handed out. In plain text, give your best final answer from the results so far.",
}


@dataclass(frozen=True)
class Supervisor(Agent[Output]):
    """A team with a leader, who splits the task among the members and checks their work."""

    members: Sequence[Agent | ToolLike] = ()
    """Agents, other supervisors among them, and tools."""
    max_turns: int = 12
    _: KW_ONLY
    max_stalls: int = 3
    """A turn without progress adds one stall, and a turn with progress takes one away. At this many it replans."""
    ask_user: bool = True

    roles = ("supervisor", "planner", "member")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_list(self.members)
        check_tools(self._tools)
        require_count("max_turns", self.max_turns)
        require_count("max_stalls", self.max_stalls)
        if DONE in self._agents:
            raise ConfigError(f'A member cannot be named "{DONE}": the supervisor ends its work with that word.')

    @cached_property
    def _tools(self) -> list[ToolLike]:
        for member in _spread(self.members):
            if isinstance(member, type) and issubclass(member, Agent):
                raise ConfigError(f"{member.__name__} is a class. Pass an instance: {member.__name__}().")
        return [member for member in _spread(self.members) if not isinstance(member, Agent)]

    @cached_property
    def _agents(self) -> dict[str, Agent]:
        taken = [tool.name for tool in flatten(self._tools) if isinstance(tool, Tool)]
        return team_of([member for member in _spread(self.members) if isinstance(member, Agent)], taken=taken)

    async def solve(self, task: Task, ctx: Context) -> str:
        agents = self._agents
        if not self.members:
            agents = {"worker": await default_worker(ctx, name="worker", description=ctx.prompt("worker"))}
        staff = Staff(ctx, {**await ctx.tools(self._tools), **agents}, ask_user=self.ask_user)
        ledger, stalls = _Ledger(ctx, task, staff), 0

        async with ctx.closing(ledger.answer_now):
            for _ in range(self.max_turns):
                if stalls >= self.max_stalls:
                    await ledger.replan()
                    stalls = 0
                decision = await ledger.decide()
                if decision.selected is None:
                    break
                report = await staff.assign(decision.selected, decision)
                ledger.enter(report)
                stalls = max(stalls - 1, 0) if decision.progress and report.is_new else stalls + 1
            else:
                ctx.stop("limit", f"The limit max_turns={self.max_turns} was reached.")
        await end_if_incomplete(ctx, decision.text, staff.gaps)
        return decision.text


def _spread(members: Sequence[ToolLike]) -> Iterator[ToolLike]:
    """An agent in an inner list is a member too. As a tool, it could not be shown results or have work sent back."""
    for member in members:
        yield from _spread(member) if isinstance(member, list | tuple) else [member]


class _Ledger:
    """The supervisor's own conversation: its decisions, and the numbered results."""

    def __init__(self, ctx: Context, task: Task, staff: Staff) -> None:
        self._ctx, self._task, self._staff = ctx, task, staff
        self._is_small = ctx.is_small("supervisor")
        self._turns = Turns(ctx)
        self._plans: list[str] = []
        self._conversation = self._begin()
        ctx.note(plans=self._plans)

    def _begin(self, notes: str = "") -> Conversation:
        step = "supervise_briefly" if self._is_small else "supervise"
        request = "\n\n".join(filter(None, (self._task.text, notes, self._ctx.prompt("first"))))
        return self._ctx.conversation(request, system=self._ctx.prompt(step, members=self._staff.roster))

    async def decide(self) -> Decision:
        choices, results = self._staff.choices, len(self._staff.reports)
        schema = decision_schema(choices)
        if self._is_small:
            is_circling = any(report.status == "done" and not report.is_new for report in self._staff.reports[-1:])
            schema = brief_schema(choices, self._staff.tools, results, is_circling=is_circling)
        read = partial(read_decision, choices=choices, results=results)
        reply = await self._ctx.ask(self._conversation, role="supervisor", schema=schema, read=read, quiet=True)
        decision: Decision = reply.value
        self._conversation.add(reply.message)
        addressed = {"to": decision.selected} if decision.selected else {}
        self._turns.add(self._ctx.agent.label, decision.text, reasoning=decision.reasoning, **addressed)
        return decision

    def enter(self, report: Report) -> None:
        step = "result" if report.status == "done" else "stopped"
        cue = self._ctx.prompt("next_briefly" if self._is_small else "next", task=shorten(self._task.text, _CUE_CHARS))
        if self._is_small and is_miss(report.member, report.reason) and not retraces_first_edition(self._ctx):
            cue = self._ctx.prompt("failed")
        self._conversation.add(user(f"{self._ctx.prompt(step, **vars(report)).strip()}\n\n{cue}"))
        self._turns.add(report.member, report.text or report.reason, status=report.status, number=report.number)
        if report.text and report.status != "failed" and report.member != USER:
            if self._staff.writes(report.member):
                self._ctx.draft(report.text)
            else:
                offer_evidence(self._ctx, report.text)

    async def replan(self) -> None:
        """Only the task and the new plan go on, so that the failed attempt does not pull the next one after it."""
        self._conversation.add(user(self._ctx.prompt("replan")))
        self._plans.append((await self._ctx.ask(self._conversation, role="planner", quiet=True)).text)
        self._conversation = self._begin(self._ctx.prompt("new_plan", plan=self._plans[-1]))
        self._staff.start_afresh()

    async def answer_now(self) -> str:
        self._conversation.add(user(self._ctx.prompt("closing")))
        schema = object_schema(answer={"type": "string"}) if self._is_small else None
        text = (await self._ctx.ask(self._conversation, role="supervisor", schema=schema, quiet=True)).text
        try:
            with reading_as_first_edition(retraces_first_edition(self._ctx)):
                decision = read_decision(text, self._staff.choices, 0)
        except Unreadable:
            return text
        return decision.text if decision.selected is None else ""  # one more order is no answer
