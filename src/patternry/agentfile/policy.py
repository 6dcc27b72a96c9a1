"""What an agent may use when its definition comes from someone who may not run code here."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.types.model import Model
from patternry.core.types.tool import ToolLike


class NotAllowed(ConfigError):
    """What a policy refuses. It may well be right in a file that is trusted."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Allows only these tools, models and patterns, and no Python, path, command or address.

    A mapping gives what each name stands for. With `patterns=None`, every pattern is allowed, except that those
    which run code need the `code` tool to be allowed.
    """

    tools: Mapping[str, ToolLike] | Collection[str] = field(default_factory=dict)
    models: Mapping[str, Model | str] | Collection[str] = field(default_factory=dict)
    patterns: Collection[str] | None = None


def allowed(kind: str, name: str, names: Collection[str]) -> Any:
    """What `name` stands for among a policy's tools, models or patterns."""
    if name not in list(names):
        raise NotAllowed(f"Not allowed here. {unknown_name(kind, name, names)}")
    return names[name] if isinstance(names, Mapping) else name


def check_pattern(policy: Policy, name: str) -> None:
    if policy.patterns is not None:
        allowed("pattern", name, policy.patterns)
    elif name in ("code-chat", "code-executor"):
        require_code(policy, f"The {name} pattern")


def require_code(policy: Policy, what: str) -> None:
    if "code" not in policy.tools:
        raise NotAllowed(f"{what} runs code, and the code tool is not allowed here.")
