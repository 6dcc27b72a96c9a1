"""A process that works on one agent's runs."""

from __future__ import annotations

import asyncio
import signal
from contextlib import ExitStack, suppress
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from patternry.cluster.heartbeats import QUICKEST_SECONDS
from patternry.cluster.stretch import Stretches, log
from patternry.cluster.workflow import RunWorkflow


async def work(
    client: Client, queue: str, stretches: Stretches, concurrency: int, drain_seconds: float, stop: asyncio.Event
) -> None:
    worker = Worker(
        client,
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[stretches.stretch],
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # a waiting run then takes no memory here, and no run prefers a worker that has died
        max_heartbeat_throttle_interval=timedelta(seconds=QUICKEST_SECONDS),
        graceful_shutdown_timeout=timedelta(seconds=drain_seconds),
        disable_eager_activity_execution=True,
    )
    running, stopping = asyncio.create_task(worker.run()), asyncio.create_task(stop.wait())
    log.info("Working on up to %d runs at once from the queue %r.", concurrency, queue)
    try:
        await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping.cancel()
        stretches.drain()
        if not running.done():
            log.info("Stopping. Calls in flight get %g seconds to finish.", drain_seconds)
            await worker.shutdown()
        await running


def stop_on_signals(stop: asyncio.Event) -> ExitStack:
    """SIGTERM or Ctrl-C sets `stop`. A second one ends the process at once."""
    loop, handlers = asyncio.get_running_loop(), ExitStack()

    def begin_to_stop(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stop.set)

    with suppress(ValueError):  # only the main thread has signals
        for number in (signal.SIGTERM, signal.SIGINT):
            handlers.callback(signal.signal, number, signal.signal(number, begin_to_stop))
    return handlers
