"""The `--budget` flag."""

from __future__ import annotations

from typing import Annotated, Any

from cyclopts import Parameter

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.types.budget import Budget
from patternry.core.types.limits import Limits

_EXAMPLE = "acme:usd=5,per=day"
_SETTINGS: dict[str, Any] = {"usd": float, "tokens": int, "model_calls": int, "tool_calls": int, "per": str.lower}

BudgetOption = Annotated[
    str | None, Parameter(help=f"Limits shared with every run that names them in this store, such as {_EXAMPLE}.")
]


def parse_budget(text: str | None) -> Budget | None:
    """`NAME:LIMIT=AMOUNT,...`, with `per=hour`, `day` or `month` among them if it renews."""
    if text is None:
        return None
    name, _, listed = text.rpartition(":")
    settings: dict[str, Any] = {}
    for setting in listed.split(","):
        key, is_assignment, value = setting.partition("=")
        key = key.strip().lower().replace("-", "_")
        if not name.strip() or not is_assignment:
            raise ConfigError(f"--budget takes a name and its limits, such as {_EXAMPLE}, not {text!r}.")
        if key not in _SETTINGS:
            raise ConfigError(f"--budget: {unknown_name('setting', key, _SETTINGS)}")
        if key in settings:
            raise ConfigError(f"--budget: {key} is given twice.")
        try:
            settings[key] = _SETTINGS[key](value.strip())
        except ValueError:
            raise ConfigError(
                f"--budget: {key} is a {'' if key == 'usd' else 'whole '}number, not {value!r}."
            ) from None
    per = settings.pop("per", None)
    if not settings:
        raise ConfigError(f"--budget needs a limit, as in {_EXAMPLE}.")
    return Budget(name.strip(), Limits(**settings), per)
