"""Telling Temporal that a stretch is alive, and no more often than needed: Temporal Cloud bills each heartbeat."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from temporalio import activity

from patternry.cluster.workflow import Job
from patternry.core.base.errors import PatternryError
from patternry.core.journal.store import Store

QUICKEST_SECONDS = 2.0
_BEATS_PER_TAKEOVER = 4
_BEATS_AFTER_CHANGE = 3


async def attend(work: asyncio.Task[str], job: Job, store: Store) -> None:
    """Send heartbeats until `work` is done."""
    pause = job.takeover_seconds / _BEATS_PER_TAKEOVER
    watch = asyncio.create_task(_watch_for_cancel(job.run_id, store)) if pause > QUICKEST_SECONDS else None
    try:
        while not (await asyncio.wait([work], timeout=pause))[0]:
            activity.heartbeat()
    finally:
        if watch:
            watch.cancel()


async def _watch_for_cancel(run_id: str, store: Store) -> None:
    """A cancel comes only in the reply to a heartbeat. So when the store shows that the run was steered, we ask."""
    updated, beats = None, 0
    while True:
        await asyncio.sleep(QUICKEST_SECONDS)
        with suppress(PatternryError):
            run = await store.summary(run_id)
            if run.status != "running" or updated not in (None, run.updated):
                beats = _BEATS_AFTER_CHANGE
            updated = run.updated
        if beats:
            beats -= 1
            activity.heartbeat()
