"""Finds everything that a policy would object to in an agent's data, and imports and opens nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from patternry.agentfile.decoding import Decoder, field_name
from patternry.agentfile.hints import Hint, Tools
from patternry.agentfile.policy import NotAllowed, Policy, require_code
from patternry.agentfile.reader import AgentFileError
from patternry.agentfile.tool_entries import GUARDS
from patternry.core.agents.agent import Agent
from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import fingerprint
from patternry.core.types.model import Model
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.reasoning.react import ReAct

MAX_FINDINGS = 500
_OF_ANY_AGENT = ("name", "description", "instructions", "model", "limits")


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A mistake, or a value that is withheld: the policy refuses it, but a trusted file may hold it."""

    keys: tuple[str | int, ...]
    reason: str
    message: str
    """The reason, after its place."""
    fields: tuple[str, ...]
    """The keys without indexes and members' names, so that they stay the same when members are moved."""
    withheld: Any = None


def inspect(data: Mapping[str, Any], policy: Policy) -> list[Finding]:
    inspector = _Inspector(folder=Path(), policy=policy, opened=[], findings=[])
    inspector.attempt(data, lambda: inspector.document(data))
    return [_at_its_key(finding, data) for finding in inspector.findings]


def objections(findings: Iterable[Finding], earlier: Iterable[Finding]) -> list[Finding]:
    """The mistakes, and the withheld values that the `earlier` version of the file did not have in the same field."""
    known, left = [finding for finding in earlier if finding.withheld is not None], []
    for finding in findings:
        if same := next((each for each in known if _is_kept(each, finding)), None):
            known.remove(same)
        else:
            left.append(finding)
    return left


def _is_kept(old: Finding, new: Finding) -> bool:
    (before, guarded), (after, still_guarded) = _unguarded(old.withheld), _unguarded(new.withheld)
    return (old.fields, before) == (new.fields, after) and guarded <= still_guarded


def _unguarded(value: Any) -> tuple[Any, set[str]]:
    """A tool's entry and, apart from it, the guards that it turns on. Anybody may add one."""
    if not isinstance(value, Mapping):
        return value, set()
    guards = {key for key in GUARDS if value.get(key) is True}
    rest = {key: item for key, item in value.items() if key not in guards}
    return rest["tool"] if rest.keys() == {"tool"} else rest, guards


def _at_its_key(finding: Finding, data: Any) -> Finding:
    """A pattern checks its settings together, and names the wrong one only in its message."""
    for key in finding.keys:
        with suppress(LookupError, TypeError):
            data = data[key]
    if finding.withheld is not None or not isinstance(data, Mapping):
        return finding
    spelt = {field_name(key): key for key in data if key not in ("pattern", "name")}
    named = [spelt[word] for word in re.findall(r"\w+", finding.reason) if word in spelt]
    return replace(finding, keys=(*finding.keys, *named[:1]))


@dataclass(frozen=True, kw_only=True)
class _Inspector(Decoder):
    """Notes what it cannot read, and reads on without it or with a stand-in."""

    policy: Policy
    findings: list[Finding]
    fields: tuple[str, ...] = ()

    def attempt(self, value: object, read: Callable[[], Any]) -> Any:
        """What `read` makes of `value`, or None."""
        try:
            with self.blamed():
                return read()
        except AgentFileError as error:
            self._note(error, value if isinstance(error.reason, NotAllowed) else None)
            return None

    def _note(self, error: AgentFileError, withheld: object) -> None:
        if len(self.findings) >= MAX_FINDINGS:
            raise ConfigError(
                f"More than {MAX_FINDINGS} values are wrong or not allowed here. {self.findings[0].message}"
            )
        self.findings.append(
            Finding(
                keys=error.keys, reason=str(error.reason), message=str(error), fields=self.fields, withheld=withheld
            )
        )

    def agent(self, table: Mapping[str, Any]) -> Agent:
        """Of an agent from another file or from Python, only the keys that every agent has can be told apart."""
        common = {key: value for key, value in table.items() if field_name(key) in _OF_ANY_AGENT}
        rest = {key: value for key, value in table.items() if key not in common}
        agent: Agent | None = self.attempt(rest, lambda: super(_Inspector, self).agent(table))
        if agent is None and self.findings[-1].withheld is not None:
            self.settings(Direct, common)
        elif agent is None:  # its pattern is misspelt, say, and mending that must not cost it its hooks and tools
            unsure = replace(self, findings=[])
            unsure.settings(ReAct, table)
            self.findings.extend(finding for finding in unsure.findings if finding.withheld is not None)
        return agent or _stand_in(table)

    def record(self, kind: type, table: Mapping[str, Any], base: Mapping[str, Any] | None = None) -> Any:
        if not issubclass(kind, Agent):
            return super().record(kind, table, base)
        count = len(self.findings)
        try:
            with self.blamed():
                return super().record(kind, table, base)
        except AgentFileError as error:
            below = self.findings[count:]
            if all(finding.withheld is not None for finding in below):  # else it may only follow from a mistake
                self._note(error, str(error.reason) if below else None)  # a stand-in may be to blame
            return _stand_in(table)

    def settings(self, kind: type, table: Mapping[str, Any]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        for key, value in table.items():
            here = replace(self, fields=(*self.fields, field_name(key)))
            values |= here.attempt(value, lambda: here._setting(kind, key, value, values)) or {}  # noqa: B023
        return values

    def _setting(self, kind: type, key: str, value: object, others: Mapping[str, Any]) -> dict[str, Any]:
        read = super().settings(kind, {key: value})
        with self.at(key).blamed():
            for name in read.keys() & others.keys():
                raise ConfigError(f"{name} is given twice.")
            if read.get("tests"):
                require_code(self.policy, "A pattern with tests")
        return read

    def each(self, entries: Sequence[Any], read: Callable[[Self, Any], Any]) -> list[Any]:
        def attempt(here: Self, entry: object) -> Any:
            return here.attempt(entry, lambda: read(here, entry)) or ()

        return super().each(entries, attempt)

    def value(self, value: object, hint: Hint) -> Any:
        stand_in: object
        if hint.first(Model):
            stand_in = next(iter(self.policy.models), None)
        elif hint.takes_agent:
            stand_in = _stand_in(value)
        elif hint.takes_function and not hint.has(Tools):
            stand_in = _any_function
        else:
            return super().value(value, hint)
        read = self.attempt(value, lambda: [super(_Inspector, self).value(value, hint)])
        return read[0] if read else stand_in


def _stand_in(value: object) -> Agent:
    name = value.get("name") if isinstance(value, Mapping) else None
    return Direct(name=name if isinstance(name, str) else f"unread-{fingerprint(repr(value))[:8]}")


def _any_function(answer: str) -> None:
    return None
