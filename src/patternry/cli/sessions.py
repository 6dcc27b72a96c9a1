"""What the commands need to know of a session: its turns, and how its last one was set up."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace

from patternry.agentfile.source import AgentSource
from patternry.core.agents.sessions import Session, require_owner
from patternry.core.base.errors import ConfigError
from patternry.core.journal.recording import Recording
from patternry.core.journal.session_log import SessionLog


def as_before(
    session: Session, user: str | None, source: AgentSource, workspace: str | None
) -> tuple[AgentSource, str | None]:
    """The agent and the workspace for a session's next turn: the last turn's, unless the options name others."""
    if (past := asyncio.run(_last_turn(session, user))) is None:
        return source, workspace
    if not (source.pattern or source.file or source.tools):
        with suppress(ConfigError):  # a turn from Python names no agent
            last = AgentSource.from_metadata(past.metadata)
            default_model = source.default_model or last.default_model
            source = replace(last, model=source.model or last.model, default_model=default_model)
    return source, workspace or (past.end or {}).get("workspace") or past.settings["workspace"]


async def _last_turn(session: Session, user: str | None) -> Recording | None:
    log = SessionLog(session.id, session.store)
    await log.read_head()
    require_owner(log, user)
    turns = await session.aruns()
    return Recording(await session.store.read(turns[-1].run_id)) if turns else None
