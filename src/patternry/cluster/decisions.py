"""Decisions on their way to a run's journal: in a signal to its workflow, or in a server's note."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from patternry.core.agents.resume import hooks_of, require_hooks
from patternry.core.agents.sending import stored_redactions
from patternry.core.base.errors import ConfigError
from patternry.core.journal.recording import Recording
from patternry.core.runtime.hooks import NO_HOOKS, Hooks
from patternry.core.steps.approval import decision_data, decision_from
from patternry.core.types.agent_spec import AgentSpec
from patternry.core.types.result import Decision


def redactions_of(past: Recording, agent: AgentSpec | None) -> Hooks:
    """What text for this run has to pass before it is kept. Patterns that the run could not store are its agent's."""
    stored, own = stored_redactions(past), hooks_of(agent, {}) if agent else NO_HOOKS
    if stored is None and not own.redactions:
        raise ConfigError("This run redacts a fixed secret, which only its agent knows. Pass that agent as agent=.")
    if stored is None:
        require_hooks(past, own.all)
    return own.plus(stored.all if stored else ())


def packed(decisions: Mapping[str, Decision], hooks: Hooks) -> dict[str, Any]:
    """Plain data with no match of `Redact`. A decision that is only a value stays bare, as older readers expect."""
    data = {name: hooks.scrub(decision_data(decision)) for name, decision in decisions.items()}
    return {name: each if len(each) > 1 else each["value"] for name, each in data.items()}


def unpacked(data: Mapping[str, Any]) -> dict[str, Decision]:
    return {name: decision_from(each) if isinstance(each, dict) else each for name, each in data.items()}
