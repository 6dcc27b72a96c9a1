"""Who is in a team: every member needs a name that a model can tell from the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.base.text import shorten

_MAX_DESCRIPTION = 400


def check_list(members: object) -> None:
    if not isinstance(members, list | tuple):
        raise ConfigError(f"members is a list, such as [Direct(name='writer')], not {type(members).__name__}.")


def team_of(members: Sequence[Agent], *, taken: Iterable[str] = ()) -> dict[str, Agent]:
    """The members by name, in order. Unnamed ones of the same pattern are numbered: direct, direct-2."""
    used: set[str] = set()
    for name in (*taken, *(member.name for member in members if _has_name(member))):
        if name.casefold() in used:
            raise ConfigError(f"Two members are named {name!r}, letter case aside. Give each a name of its own.")
        used.add(name.casefold())
    team = {}
    for member in members:
        name, number = member.label, 1
        while not _has_name(member) and name.casefold() in used:
            number += 1
            name = f"{member.label}-{number}"
        used.add(name.casefold())
        team[name] = member if name == member.label else replace(member, name=name)
    return team


def _has_name(member: Agent) -> bool:
    return member.name not in ("", "lambda")


def describe(member: Agent) -> str:
    """One line on what a member is for. Its instructions are private, so they never stand in for a description."""
    text = member.description or (type(member).__doc__ or "").partition("\n\n")[0]
    if text.startswith(f"{type(member).__name__}("):  # a dataclass with no docstring is given its signature as one
        text = ""
    return " ".join(shorten(text, _MAX_DESCRIPTION).split())
