"""One member at a time has the conversation, and may pass it to another."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, carried, has_small_model, work_below
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.runtime.scope import current_scope
from patternry.core.types.messages import Task, user
from patternry.core.types.result import Output, Result
from patternry.core.types.tool import Tool
from patternry.core.types.transfer import Transfer, Transferred
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.reasoning.react import ReAct
from patternry.patterns.teams.members import check_list, team_of

PROMPTS = {
    "front": "Answers short, simple requests.",
    "expert": "Works through problems that take several steps.",
    "transfer": "Pass the conversation to {name}. {description}",
    "member_small": "These colleagues can take the conversation over:\n{tools}\n\n"
    "First say in a thought whether your own instructions above hold the answer. "
    'If they do, reply {"thought": TEXT, "answer": TEXT}. '
    'If a colleague is better placed, reply {"thought": TEXT, "tool": NAME, "arguments": {}}.',
    "transferred": "Transferred to {name}, unless an earlier call in the same reply chose another.",
    "take_over": "({sender} has passed the conversation to you, {name}. The calls above have been made, so do not "
    "make them again. The request that you are to answer is repeated below. Answer it yourself if you can.)",
}


@dataclass(frozen=True)
class Handoff(Agent[Output]):
    """The first member starts, and each may answer or pass the conversation to another."""

    members: Sequence[Worker] = ()
    max_turns: int = 6
    """How many members in a row may have the conversation in one run."""

    roles = ("member",)
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_list(self.members)
        require_count("max_turns", self.max_turns)
        if len({_tool_name(name).casefold() for name in self._team}) < len(self._team):
            raise ConfigError(f"Names among {list(self._team)} differ only in marks that a tool's name cannot hold.")

    @cached_property
    def _team(self) -> dict[str, Agent]:
        return team_of([as_agent(member) for member in self.members])

    async def solve(self, task: Task, ctx: Context) -> Result:
        team = self._team or {name: await _default_member(ctx, name) for name in ("front", "expert")}
        transfers, lent = [_transfer_to(ctx, member) for member in team.values()], await ctx.tools()
        lasting, speakers = carried(ctx), list[str]()
        name = lasting["speaker"] if lasting.get("speaker") in team else next(iter(team))
        turn, said = task, [*task.messages]

        for _ in range(self.max_turns):
            speakers.append(name)
            ctx.note(speakers=speakers)
            lasting["speaker"] = name
            is_small = isinstance(team[name], Direct | ReAct) and has_small_model(ctx, team[name], "member")
            barred = speakers if is_small else [name]  # a small model would pass it back and forth
            tools = lent | {transfer.name: transfer for transfer in transfers if transfer.to not in barred}
            member, tools = self._equipped(ctx, team[name], tools)
            place = current_scope().coming_key
            try:
                return await ctx.run(member, turn, role="member", tools=[*tools.values()], final=True)
            except Transferred as passed:
                if passed.transfer not in transfers:  # it is for a Handoff that this one is a member of
                    raise
                sender, name = name, passed.transfer.to
            ctx.emit("transfer", name, sender=sender)
            said += work_below(ctx, place, said)
            cue = user(ctx.prompt("take_over", sender=sender, name=name))
            turn = replace(task, images=(), files=(), history=(*said, cue))
        ctx.stop("limit", f"The limit max_turns={self.max_turns} was reached.")

    def _equipped(self, ctx: Context, member: Agent, tools: Mapping[str, Tool]) -> tuple[Agent, dict[str, Tool]]:
        """A member that uses no tools still gets the transfers. One that can answer in the team's type is asked to."""
        if type(member) is Direct:
            tools = {name: tool for name, tool in tools.items() if isinstance(tool, Transfer)}
            settings = {each.name: getattr(member, each.name) for each in fields(member)}
            # ReAct's own prompt teaches a small model to call a tool for every fact.
            settings["prompts"] = {"json_protocol": ctx.prompt("member_small", tools="{tools}"), **member.prompts}
            member = ReAct(**settings) if tools else member
        if type(member) in (Direct, ReAct) and member.output is None and self.output is not None:
            member = replace(member, output=self.output)
        return member, dict(tools)


def _tool_name(member: str) -> str:
    return "transfer_to_" + re.sub(r"[^\w-]+", "_", member)


def _transfer_to(ctx: Context, member: Agent) -> Transfer:
    name = member.label
    outcome = ctx.prompt("transferred", name=name)
    description = ctx.prompt("transfer", name=name, description=member.description).strip()

    async def transfer(**_: object) -> str:
        return outcome

    # Models like to add a reason, and refusing it would cost a call.
    return Transfer(
        name=_tool_name(name), description=description, function=transfer, validator=dict, read_only=True, to=name
    )


async def _default_member(ctx: Context, name: str) -> Agent:
    return await default_worker(ctx, ctx.prompt(name), name=name, description=ctx.prompt(name))
