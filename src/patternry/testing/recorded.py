"""A recorded run as a regression test."""

from __future__ import annotations

import os
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.options import StoreLike
from patternry.core.agents.replay import replay, replay_records
from patternry.core.base.errors import Diverged
from patternry.core.base.threads import block_on
from patternry.core.types.result import Result
from patternry.stores.exports import read_export


def assert_replays(
    agent: Agent, run: str | os.PathLike[str], *, store: StoreLike | None = None, deps: Any = None
) -> Result:
    """Fail unless `agent` still takes the recorded steps to the recorded answer. No model and no tool is called.

    `run` is a file from `patternry export`, or the id of a run in `store`.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    try:
        if store is not None:
            return replay(agent, os.fspath(run), store=store, deps=deps)
        return block_on(replay_records(agent, *read_export(run), deps=deps))
    except Diverged as difference:
        raise AssertionError(str(difference)) from None
