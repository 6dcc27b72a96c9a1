"""Sessions: conversations in which each turn is one run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from patternry.core.agents.options import StoreLike
from patternry.core.base.errors import ConfigError, RunBusy, RunNotFound, require_name
from patternry.core.base.threads import block_on
from patternry.core.journal.session_log import SessionLog, history_of
from patternry.core.journal.store import RunSummary
from patternry.core.runtime import registry
from patternry.core.runtime.frame import Frame
from patternry.core.steps.history import plan_turn
from patternry.core.types.messages import Message
from patternry.core.types.usage import Usage


class Session:
    """Reads or deletes a session. Turns are added with `agent.run(text, session=id, store=store)`."""

    def __init__(self, id: str, store: StoreLike) -> None:
        require_name("A session's id", id)
        self.id, self.store = id, registry.resolve_store(store)

    async def _log(self) -> SessionLog:
        log = SessionLog(self.id, self.store)
        await log.read_head()
        if log.head.open:
            with suppress(RunBusy):  # then the turn under way has done it
                async with log.locked(wait=False):
                    await log.catch_up()
        return log

    async def amessages(self) -> list[Message]:
        return [message for part in (await (await self._log()).parts()).values() for message in part]

    def messages(self) -> list[Message]:
        """Every turn with its tool calls, also those that models now see only in a summary."""
        return block_on(self.amessages())

    async def aruns(self) -> list[RunSummary]:
        found = []
        for run_id in await SessionLog(self.id, self.store).run_ids():
            with suppress(RunNotFound):
                found.append(await self.store.summary(run_id))
        return found

    def runs(self) -> list[RunSummary]:
        """Oldest first."""
        return block_on(self.aruns())

    async def ausage(self) -> Usage:
        return sum([run.usage for run in await self.aruns()], Usage())

    def usage(self) -> Usage:
        return block_on(self.ausage())

    async def adelete(self) -> None:
        log = SessionLog(self.id, self.store)
        await log.read_head()
        if not log.exists and not await log.run_ids():
            raise RunNotFound(f"There is no session {self.id!r} here.")
        async with log.locked(wait=False):
            await log.delete()

    def delete(self) -> None:
        """Remove it with all its runs. Raises `RunBusy` while a turn is running."""
        block_on(self.adelete())


def require_owner(log: SessionLog, user: str | None, queued_by: Sequence[str | None] = ()) -> None:
    owners = [log.head.user] if log.exists else queued_by
    if owners and user not in owners:
        whose = "was begun with no user" if None in owners else "belongs to another user"
        raise ConfigError(f"Session {log.id!r} {whose}. Pass the user that it began with, or use a new session.")


async def open_turn(frame: Frame, log: SessionLog | None) -> None:
    """Load the run's history. That is settled when the run first does something, and stays as it was from then on."""
    run, journal = frame.run, frame.journal
    assert run.store
    has_begun = any(record.kind != "agent" for record in journal.past.steps.values())
    has_ended = journal.past.fact("turn") and journal.past.latest("end")  # so the log now holds this very turn
    if log is None or journal.offline or has_begun or has_ended:
        run.history = await history_of(run.store, journal.past)
    else:
        if earlier := journal.past.facts.get(("turn", "")):
            journal.write("supersede", "", {"from": earlier.seq})
            await journal.sync()
            journal.past = journal.reread()
        run.history = await log.history({"first": log.head.first, "upto": log.head.size})
        journal.write("turn", "", plan_turn(frame, log.head, run.history))
    journal.refer_to([message for part in run.history.values() for message in part])
