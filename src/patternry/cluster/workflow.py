"""The workflow of one run. It only says when to work: what happened, and what to do next, is in the journal.

Waiting runs replay this code, so a change to the commands that it issues needs `workflow.patched`.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

STRETCH = "stretch"
IN_LINE = "in line"
"""A stretch's status while another turn of its session goes first. That turn wakes it, unless no worker ran it."""
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), maximum_interval=timedelta(seconds=4))
_LOOK_AGAIN = timedelta(days=30)  # so that the workflow of a run that was deleted while waiting ends too


@dataclass(frozen=True)
class Job:
    run_id: str
    takeover_seconds: float
    decisions: dict[str, Any] = field(default_factory=dict)
    """Those given while a worker held the journal, packed. All others are already in it."""


@workflow.defn(name="patternry-run", sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._decisions: dict[str, Any] = {}
        self._woken = self._cancelled = False

    @workflow.signal
    def wake(self, decisions: dict[str, Any]) -> None:
        self._decisions = decisions | self._decisions
        self._woken = True

    @workflow.signal
    def cancel(self) -> None:
        self._woken = self._cancelled = True

    @workflow.run
    async def run(self, job: Job) -> str:
        self._decisions |= job.decisions
        while True:
            status = await self._stretch(job)
            if status in ("waiting", IN_LINE):
                patience = _LOOK_AGAIN if status == "waiting" else timedelta(seconds=job.takeover_seconds)
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._woken, timeout=patience)
            elif status != "running" and not self._woken:
                return status
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(replace(job, decisions=self._decisions))

    async def _stretch(self, job: Job) -> str:
        given = dict(self._decisions)
        self._woken = self._cancelled = False
        stretch = workflow.start_activity(
            STRETCH,
            replace(job, decisions=given),
            result_type=str,
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=job.takeover_seconds),
            retry_policy=_RETRIES,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        await workflow.wait_condition(lambda: stretch.done() or self._cancelled)
        stretch.cancel()
        try:
            status = str(await stretch)
        except ActivityError:
            return "running"  # the next stretch reads the truth from the journal
        if status != "running":
            self._decisions = {name: value for name, value in self._decisions.items() if name not in given}
        return status
