"""What a caller may set for a run."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, TypedDict

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import plain
from patternry.core.journal.store import Store
from patternry.core.types.limits import Limits
from patternry.core.types.messages import Task
from patternry.core.types.result import Approver

StoreLike = Store | str | os.PathLike[str]

_RUN_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")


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


def new_run_id() -> str:
    return os.urandom(8).hex()


def check_run_id(run_id: object) -> None:
    if not isinstance(run_id, str) or not _RUN_ID.fullmatch(run_id):
        raise ConfigError(f"A run id is text of 1 to 200 printable characters, not {run_id!r}.")


def check_options(task: str | Task | None, run_id: str | None, options: RunOptions) -> None:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise ConfigError(unknown_name("run option", name, [*RunOptions.__annotations__, "run_id"]))
    if task is not None:
        (task := Task.of(task))._check_size()
        if not task.text.strip() and not task.images:
            raise ConfigError("The task is empty. Say what the agent should do.")
    if task is None and run_id is None:
        raise ConfigError("Give a task to start a run, or a run_id to resume one.")
    if run_id is not None:
        check_run_id(run_id)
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
