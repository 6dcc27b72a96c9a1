"""What a caller may set for a run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from patternry.core.base.errors import ConfigError, require_name, unknown_name
from patternry.core.base.json_data import plain
from patternry.core.journal.store import Store
from patternry.core.types.budget import Budget
from patternry.core.types.hooks import Hook, check_hooks
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Approver

StoreLike = Store | str | os.PathLike[str]


class RunOptions(TypedDict, total=False):
    limits: Limits | None
    """Each limit that it sets replaces the agent's own. A resumed run keeps those it had."""
    store: StoreLike | None
    approve: Approver | None
    """Gets each `Pending` and returns a decision, or None to leave it waiting."""
    workspace: str | os.PathLike[str] | None
    deps: Any
    metadata: Mapping[str, Any] | None
    """Plain data to keep with the run. Given on a resume, it replaces what the run had."""
    session: str | None
    """The conversation of which this run is the next turn. It needs a store."""
    user: str | None
    """Whose run it is. Sessions and memory are separate for each."""
    hooks: Sequence[Hook] | None
    """They come before the agent's own. Give them again on resume."""
    budget: Budget | None
    """Limits shared with other runs in the store. A resumed run keeps the one it had."""


def new_run_id() -> str:
    return os.urandom(8).hex()


def check_run_id(run_id: object) -> None:
    require_name("A run id", run_id)


def check_options(task: str | Task | None, run_id: str | None, options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise ConfigError(unknown_name("run option", name, [*RunOptions.__annotations__, "run_id"]))
    if task is not None:
        (task := Task.of(task))._check_size()
        if not task.text.strip() and not task.images and not task.files:
            raise ConfigError("The task is empty. Say what the agent should do.")
    if task is None and run_id is None:
        raise ConfigError("Give a task to start a run, or a run_id to resume one.")
    if run_id is not None:
        check_run_id(run_id)
    check_hooks(options.get("hooks") or ())
    if not isinstance(options.get("budget"), Budget | None):
        raise ConfigError('budget must be a Budget, such as Budget("acme", Limits(usd=5), per="day").')
    for name in ("session", "user"):
        if (value := options.get(name)) is not None:
            require_name(f"A {name}", value)
    for name in ("session", "budget"):
        if options.get(name) is not None and options.get("store") is None:
            raise ConfigError(f'A {name} is kept in a store. Pass one too: store="runs.db", or store=MemoryStore().')
    if not isinstance(options.get("limits"), Limits | None):
        raise ConfigError("limits must be a Limits, such as Limits(model_calls=10).")
    if not isinstance(options.get("workspace") or "", (str, os.PathLike)):
        raise ConfigError(f"workspace is the path of a folder, not {options['workspace']!r}.")
    if (metadata := options.get("metadata")) is not None and not (
        isinstance(metadata, Mapping) and isinstance(plain(dict(metadata)), dict)
    ):
        raise ConfigError("metadata must be a dict of plain data.")
    if options.get("approve") is not None and not callable(options["approve"]):
        raise ConfigError("approve must be a function that takes the pending request and returns a decision.")
