"""A conversation in which every message goes to all members."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, offer_evidence, retraces_first_edition
from patternry.core.base.errors import ConfigError, StepError, require_count, unknown_name
from patternry.core.base.threads import invoke
from patternry.core.types.messages import Task
from patternry.core.types.result import Escalation, Output
from patternry.patterns.common.attempts import gaps_in
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import Gap, end_if_incomplete
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.teams.code_executor import CodeExecutor, has_new_code, output_of
from patternry.patterns.teams.members import check_list, team_of
from patternry.patterns.teams.speakers import SELECTORS, Selector, Speakers
from patternry.patterns.teams.stop_word import split_stop_word
from patternry.patterns.teams.transcript import MEMORY, SMALLEST_MEMORY, Transcript

PROMPTS = {
    "solver": "The solver works out the answer to the task, and corrects it when the reviewer finds a fault.",
    "reviewer": "The reviewer checks the solver's answer, and says what is wrong or else repeats it as final.",
    "select": "The members of this chat:\n{members}\n\n"
    'Who should speak next to move the task forward? Reply as {"speaker": "NAME"}.',
    "turn": "You are {name}, in a chat with {others}. Write only your own next message.",
    "ending": "Once the task is complete, give the final answer and end with the word TERMINATE.",
    "solve": "Give your best answer to the task, in full sentences.",
    "no_reply": "(I could not reply. {reason})",
}


@dataclass(frozen=True)
class GroupChat(Agent[Output]):
    """Several agents work on the task in one shared conversation."""

    members: Sequence[Worker] = ()
    selector: Selector = "model"
    """Or a function from the messages so far to a member's name. If it returns None, the model chooses."""
    max_turns: int = 12
    _: KW_ONLY
    until: Callable[..., Any] | None = None
    """Takes the messages after each turn, and ends the chat by returning true."""
    memory: int = MEMORY

    roles = ("selector", "member", "memory")
    default_prompts = PROMPTS
    _memory_is_in_tokens = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_list(self.members)
        require_count("max_turns", self.max_turns)
        require_count("memory", self.memory, at_least=SMALLEST_MEMORY)
        if not callable(self.selector) and self.selector not in SELECTORS:
            raise ConfigError(f"{unknown_name('selector', str(self.selector), SELECTORS)} A function works too.")
        if self.until is not None and not callable(self.until):
            raise ConfigError(f"until is a function that takes the messages so far, not {self.until!r}.")
        self._team  # noqa: B018 - it refuses wrong members

    @cached_property
    def _team(self) -> dict[str, Agent]:
        return team_of([as_agent(member) for member in self.members])

    async def solve(self, task: Task, ctx: Context) -> str:
        team = self._team or {name: await _default_member(ctx, name) for name in ("solver", "reviewer")}
        transcript = Transcript(ctx, task, team.values(), self.memory)
        speakers = Speakers(ctx, self.selector, team, transcript)
        cues = {name: self._cue(ctx, team, name) for name in team}
        runs_code = any(isinstance(member, CodeExecutor) for member in team.values())
        answer, failures = "", 0

        for _ in range(self.max_turns):
            speaker = await speakers.next()
            text, gaps = await _take_turn(ctx, transcript, speaker, cues[speaker.label])
            failures = failures + 1 if gaps and gaps[0].status == "failed" else 0
            if failures >= len(team):
                ctx.stop("failed", f"{speaker.label} failed. {gaps[0].reason}")
            # A program's output is not the executor's own word, and code that has not run proves nothing yet.
            if isinstance(speaker, CodeExecutor):
                text, ends = output_of(text), False
            else:
                text, ends = split_stop_word(text, only_last=retraces_first_edition(ctx))
            ends = ends and not (runs_code and has_new_code(transcript.messages))
            answer = text or answer
            if text and isinstance(speaker, CodeExecutor):
                offer_evidence(ctx, answer)
            else:
                ctx.draft(answer)
            if ends or await self._is_over(ctx, transcript):
                await end_if_incomplete(ctx, transcript.conclude(answer), gaps)
                return answer
        ctx.stop("limit", f"The limit max_turns={self.max_turns} was reached.")

    def _cue(self, ctx: Context, team: dict[str, Agent], name: str) -> str:
        cue = ctx.prompt("turn", name=name, others=", ".join(other for other in team if other != name) or "nobody else")
        is_default_solver = not self._team and name == "solver"  # it would end the chat before any review
        return f"{cue} {ctx.prompt('solve' if is_default_solver else 'ending')}"

    async def _is_over(self, ctx: Context, transcript: Transcript) -> bool:
        if (until := self.until) is None:
            return False

        async def holds(_turn: int) -> bool:
            return bool(await invoke(until, list(transcript.messages)))

        return bool(await ctx.step(holds, len(transcript.messages), name="until"))


async def _default_member(ctx: Context, name: str) -> Agent:
    return await default_worker(ctx, ctx.prompt(name), name=name, description=ctx.prompt(name))


async def _take_turn(ctx: Context, transcript: Transcript, speaker: Agent, cue: str) -> tuple[str, list[Gap]]:
    """What the speaker said, and why if it did not finish. The others are told of a failure, and may make up for it."""
    part = f"The turn of {speaker.label}"
    try:
        text, result = await transcript.hear(speaker, cue, role="member")
    except (Escalation, StepError) as error:
        if isinstance(error, Escalation) and error.child.status != "failed":
            raise
        transcript.add(speaker.label, ctx.prompt("no_reply", reason=str(error)), status="failed")
        return "", [Gap(part, "failed", str(error))]
    transcript.add(speaker.label, text or ctx.prompt("no_reply", reason=result.reason), status=result.status)
    return text, gaps_in(result, part)
