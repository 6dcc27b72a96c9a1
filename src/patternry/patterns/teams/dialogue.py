"""Two agents talk for a set number of rounds, and one answer is written from what they said."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, require_count
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.patterns.common.attempts import gaps_in
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import Gap, end_if_incomplete
from patternry.patterns.common.function import Worker, as_agent
from patternry.patterns.teams.members import check_list, team_of
from patternry.patterns.teams.transcript import MEMORY, SMALLEST_MEMORY, Transcript

PROMPTS = {
    "teacher": "Answer the student's question if there is one, or else the task, and explain briefly.",
    "student": "Ask the teacher one short question about whatever is unclear or may be wrong.",
    "turn": "You are {name}, talking with {other}. Write only your own next message.",
    "answer": "The conversation is over. Using what it established, write the final answer to the task.\n\n"
    "Task: {task}",
}


@dataclass(frozen=True)
class Dialogue(Agent[Output]):
    """Two agents discuss the task, such as a teacher and a student; then the answer is written."""

    members: Sequence[Worker] = ()
    rounds: int = 2
    _: KW_ONLY
    memory: int = MEMORY

    roles = ("first", "second", "writer", "memory")
    default_prompts = PROMPTS
    _memory_is_in_tokens = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_list(self.members)
        require_count("rounds", self.rounds)
        require_count("memory", self.memory, at_least=SMALLEST_MEMORY)
        if len(self._pair) not in (0, 2):
            raise ConfigError(f"A Dialogue has two members, not {len(self.members)}. For more, use GroupChat.")

    @cached_property
    def _pair(self) -> list[Agent]:
        return list(team_of([as_agent(member) for member in self.members]).values())

    async def solve(self, task: Task, ctx: Context) -> str:
        first, second = self._pair or [await default_worker(ctx, name=name) for name in ("teacher", "student")]
        transcript = Transcript(ctx, task, (first, second), self.memory)
        gaps: dict[str, list[Gap]] = {}

        async def write_answer() -> str:
            request = await transcript.task(ctx.prompt("answer", task=task.text))
            return transcript.conclude((await ctx.ask(request, role="writer", output=self.output, final=True)).text)

        async with ctx.closing(write_answer):
            for role, speaker, other in [("first", first, second), ("second", second, first)] * self.rounds:
                cue = ctx.prompt("turn", name=speaker.label, other=other.label)
                if not self._pair:  # small models heed only the last message
                    cue += f" {ctx.prompt(speaker.label)}"
                text, result = await transcript.hear(speaker, cue, role=role)
                transcript.add(speaker.label, text, status=result.status)
                gaps[role] = gaps_in(result, f"The last turn of {speaker.label}")
                if text and speaker is first:
                    ctx.draft(text)
        answer = await write_answer()
        await end_if_incomplete(ctx, answer, gaps["first"] + gaps["second"])
        return answer
