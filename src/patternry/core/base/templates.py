"""Named prompt templates. Only `{name}` is a placeholder and `{{name}}` its escape; all other braces are text."""

from __future__ import annotations

import re
from collections.abc import Mapping

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.json_data import as_text

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|\{([A-Za-z_]\w*)\}")


def placeholders(template: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in _PLACEHOLDER.findall(template) if name))


def render(template: str, values: Mapping[str, object]) -> str:
    """Fill placeholders in one pass, so that braces inside the values stay as they are."""

    def fill(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        if match[2] not in values:
            raise ConfigError(unknown_name("placeholder", match[2], values))
        return as_text(values[match[2]])

    return _PLACEHOLDER.sub(fill, template)


def check_overrides(overrides: Mapping[str, str], defaults: Mapping[str, str]) -> None:
    """Refuse a step that does not exist, and a placeholder that the step's default lacks."""
    for step, template in overrides.items():
        if step not in defaults:
            raise ConfigError(unknown_name("prompt step", step, defaults))
        if not isinstance(template, str):
            raise ConfigError(f"The prompt for {step!r} must be text, not {type(template).__name__}.")
        known = placeholders(defaults[step])
        for name in placeholders(template):
            if name not in known:
                advice = f"Write {{{{{name}}}}} for literal braces."
                raise ConfigError(f"In the prompt for {step!r}: {unknown_name('placeholder', name, known)} {advice}")
