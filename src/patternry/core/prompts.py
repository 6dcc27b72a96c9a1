"""Named prompt templates. Only `{name}` is a placeholder and `{{name}}` its escape; all other braces are text."""

from __future__ import annotations

import re
from collections.abc import Mapping

from patternry.core.errors import ConfigError, unknown_name
from patternry.core.plain import as_text

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|\{([A-Za-z_]\w*)\}")

RUNTIME_PROMPTS = {
    "output_format": "Reply with JSON only, matching this schema:\n{schema}",
    "output_repair": "Task:\n{task}\n\nAnswer:\n{answer}\n\nThat answer is not in the required form: {problem}. "
    "Restate it.",
    "ask_again": "Your reply could not be used: {problem}. Write it again in the form that was asked for.",
    "continue_lines": "Your reply broke off there. Those lines stand. Write only the lines that follow them.",
    "summarise": "Summarise this part of a conversation in at most {words} words. Keep the facts found, exact names "
    "and figures, the decisions made and what is still open.\n\n{conversation}",
    "summary": "Summary of the earlier conversation:\n{summary}",
}
"""The runtime's own steps. Every agent has them, and can override them like its pattern's."""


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
