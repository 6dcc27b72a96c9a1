"""A plan of reviewed subtasks: what makes one acceptable, and which of them may run together."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from graphlib import CycleError, TopologicalSorter
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.parsing.replies import Unreadable, json_values, read_choice
from patternry.core.parsing.schemas import convert
from patternry.patterns.common.schemas import object_schema
from patternry.tools.workspace import SANDBOX_PATH

MAX_SUBTASKS = 6
KINDS = ("code", "analysis", "docs", "prompt")
_REQUIRED = ("task", "deliverable", "verify", "executor", "critic")
_PROSE_FILES = (".md", ".rst", ".txt", ".adoc", ".prompt")
_LIST_ITEM = re.compile(r"^[ \t]{0,8}(?:\d{1,2}[.)]|[-*•]) +\S|\(\d\) ", re.M)
_JOINED = re.compile(r"\b(?:and|then|also|plus)\b|[;.] +\w", re.I)


class Subtask(msgspec.Struct, frozen=True, kw_only=True):
    id: int = 0
    task: str = ""
    deliverable: str = ""
    verify: str = ""
    executor: str = ""
    critic: str = ""
    kind: str = "code"
    files: list[str] = []
    depends_on: list[int] = []
    fast_track: bool = False

    def owns(self, path: str) -> bool:
        return any(_covers(own, tidy_path(path)) for own in self.files)

    def clashes_with(self, other: Subtask) -> bool:
        """One that names no file and is no analysis might touch any."""
        if any(not subtask.files and subtask.kind != "analysis" for subtask in (self, other)):
            return True
        return any(_overlap(ours, theirs) for ours in self.files for theirs in other.files)


def tidy_path(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/").removeprefix(f"{SANDBOX_PATH}/"))


def _covers(claim: str, path: str) -> bool:
    """Letter case is ignored, as some file systems ignore it."""
    claim, path = claim.casefold(), path.casefold()
    return claim in (".", path) or path.startswith(f"{claim}/") or fnmatch(path, claim)


def _overlap(one: str, other: str) -> bool:
    """A pattern is taken to claim all of the folder that it starts in. An absolute path may be any file's."""
    if any(path.startswith(("/", "../")) for path in (one, other)):
        return True
    one, other = (
        posixpath.dirname(re.split(r"[*?]", p)[0]) or "." if re.search(r"[*?]", p) else p for p in (one, other)
    )
    return _covers(one, other) or _covers(other, one)


def plan_schema(executors: Sequence[str], critics: Sequence[str]) -> dict[str, Any]:
    def choice(names: Sequence[str]) -> dict[str, Any]:
        return {"type": "string", "enum": list(names)}

    text = {"type": "string", "minLength": 1}
    subtask = object_schema(
        task=text,
        deliverable=text,
        verify=text,
        executor=choice(executors),
        critic=choice(critics),
        kind=choice(KINDS),
        files={"type": "array", "items": text},
        depends_on={"type": "array", "items": {"type": "integer"}, "maxItems": MAX_SUBTASKS - 1},
        fast_track={"type": "boolean"},
    )
    return object_schema(subtasks={"type": "array", "items": subtask, "minItems": 1, "maxItems": MAX_SUBTASKS})


class PlanReader:
    """Reads the planner's replies to one task. What it raises goes back to the planner."""

    def __init__(self, task: str, executors: Sequence[str], critics: Sequence[str]) -> None:
        self._task, self._names = task, {"executor": executors, "critic": critics}
        self._was_questioned = False

    def __call__(self, text: str) -> list[Subtask]:
        """The subtasks, each after those that it depends on."""
        found = (value.get("subtasks") if isinstance(value, dict) else value for value in json_values(text))
        items = next((items for items in found if isinstance(items, list)), None)
        if not items or len(items) > MAX_SUBTASKS:
            raise Unreadable(f'it must be JSON with from 1 to {MAX_SUBTASKS} "subtasks"')
        plan = {n: self._checked(convert(item, Subtask), n, len(items)) for n, item in enumerate(items, 1)}
        if len(plan) == 1:
            self._check_single(plan[1])
        try:
            return [plan[n] for n in TopologicalSorter({n: s.depends_on for n, s in plan.items()}).static_order()]
        except CycleError as error:
            raise Unreadable(f"subtasks {error.args[1]} depend on each other in a circle") from None

    def _checked(self, subtask: Subtask, number: int, count: int) -> Subtask:
        if missing := [name for name in _REQUIRED if not getattr(subtask, name).strip()]:
            raise Unreadable(f"subtask {number} lacks: {', '.join(missing)}")
        if subtask.id not in (0, number):
            raise Unreadable("subtasks are numbered by their place in the list, from 1")
        # Models write -1 for "none". A 0 may be a place counted from 0, except in the first subtask.
        needs = [other for other in subtask.depends_on if other >= (1 if number == 1 else 0)]
        if any(not 1 <= other <= count or other == number for other in needs):
            raise Unreadable(
                f"subtask {number} can depend only on other subtasks, by their place in the list from 1; [] means none"
            )
        chosen = {}
        for role, names in self._names.items():
            try:
                chosen[role] = read_choice(getattr(subtask, role), names)
            except Unreadable:
                raise Unreadable(f"the {role} of subtask {number} must be one of: {', '.join(names)}") from None
        files = [tidy_path(path) for path in subtask.files if path.strip()]
        kind = subtask.kind.strip().casefold().removesuffix("-only")
        may_hurry = kind in KINDS[1:] and all(path.casefold().endswith(_PROSE_FILES) for path in files)
        return replace(
            subtask,
            id=number,
            depends_on=needs,
            kind=kind,
            files=files,
            fast_track=subtask.fast_track and may_hurry,
            **chosen,
        )

    def _check_single(self, subtask: Subtask) -> None:
        """A list or many files show several parts. An "and" only hints at them, so the planner may insist."""
        if len(_LIST_ITEM.findall(self._task)) > 1 or len(subtask.files) > 3:
            raise Unreadable("this work has several parts, so one subtask cannot do it all: give each part its own")
        if _JOINED.search(self._task) and not self._was_questioned:
            self._was_questioned = True
            raise Unreadable(
                "this work seems to have several parts: give each its own subtask, unless there is only one"
            )


def predecessors(plan: Sequence[Subtask]) -> dict[int, set[int]]:
    """For each subtask, all that must have ended before it starts. Of two that clash, the earlier goes first."""
    before: dict[int, set[int]] = {}
    for place, subtask in enumerate(plan):
        direct = {*subtask.depends_on, *(earlier.id for earlier in plan[:place] if earlier.clashes_with(subtask))}
        before[subtask.id] = direct.union(*(before[other] for other in direct))
    return before
