"""Who speaks next in a group chat."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, ReplyError, unknown_name
from patternry.core.base.json_data import as_text
from patternry.core.base.threads import invoke
from patternry.core.parsing.replies import json_values, read_choice, read_labels
from patternry.patterns.common.schemas import object_schema
from patternry.patterns.teams.members import describe
from patternry.patterns.teams.transcript import Transcript

Selector = Literal["model", "round_robin"] | Callable[..., Any]
SELECTORS = ("model", "round_robin")


class Speakers:
    def __init__(self, ctx: Context, selector: Selector, team: Mapping[str, Agent], transcript: Transcript) -> None:
        self._ctx, self._selector, self._team, self._transcript = ctx, selector, team, transcript
        self._names = list(team)
        self._latest = ""

    async def next(self) -> Agent:
        name = await self._by_function(self._selector) if callable(self._selector) else None
        if name is None and self._selector != "round_robin" and len(self._names) > 1:
            name = await self._by_model()
        self._latest = name or self._in_order()
        return self._team[self._latest]

    def _in_order(self) -> str:
        return self._names[(self._names.index(self._latest) + 1) % len(self._names) if self._latest else 0]

    async def _by_function(self, selector: Callable[..., Any]) -> str | None:
        async def select(_turn: int) -> str | None:
            choice = await invoke(selector, list(self._transcript.messages))
            name = choice.label if isinstance(choice, Agent) else choice
            if name is not None and name not in self._names:
                raise ConfigError(f"The selector's choice is wrong. {unknown_name('member', str(name), self._names)}")
            return name

        name: str | None = await self._ctx.step(select, len(self._transcript.messages), name="selector")
        return name

    async def _by_model(self) -> str | None:
        ctx, offered = self._ctx, self._names
        if ctx.is_small("selector"):  # a small model would pick the last speaker for ever
            offered = [name for name in offered if name != self._latest]
        if len(offered) == 1:
            return offered[0]
        roster = "\n".join(f"- {name}: {describe(member)}" for name, member in self._team.items())
        request = await self._transcript.task(ctx.prompt("select", members=roster))
        schema = object_schema(speaker={"type": "string", "enum": offered})
        try:
            read = partial(_read_speaker, names=self._names)
            return str((await ctx.ask(request, role="selector", schema=schema, read=read, quiet=True)).value)
        except ReplyError:
            ctx.warn(f"The selector named no single member, so the next in order speaks: {self._in_order()}.")
            return None


def _read_speaker(text: str, names: list[str]) -> str:
    for value in json_values(text):
        if isinstance(value, dict) and "speaker" in value:
            return read_choice(as_text(value["speaker"]), names)
    labelled = read_labels(text, ("speaker", "next speaker", "next", "selected"))
    return read_choice(next(iter(labelled.values()), text).strip().partition("\n")[0] if labelled else text, names)
