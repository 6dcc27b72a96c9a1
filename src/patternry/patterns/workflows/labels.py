"""Classification, for Router and Desk."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ReplyError
from patternry.core.parsing.edition import reading_as_first_edition
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable, json_values, read_choice
from patternry.core.types.messages import Task
from patternry.patterns.common.function import Function, Worker, as_agent
from patternry.patterns.common.schemas import TEXT, object_schema
from patternry.patterns.common.workers import roster

_OTHER = "other"
_GIST: dict[str, Any] = TEXT | {"maxLength": 80}


async def classify(
    ctx: Context, task: Task, choices: Mapping[str, Agent], classifier: Worker | None, *, field: str, most: int
) -> list[str]:
    """The task's labels, best first, or none if the classifier could not say. `field` is the reply's JSON key.

    A function's labels are taken as they are. A model's are among `choices`, or "other".
    """
    names = list(dict.fromkeys([*choices, _OTHER]))
    listed = roster(choices) + ("" if _OTHER in choices else f"\n- {_OTHER}: none of these")
    prompt = task.with_text(ctx.prompt("classify", choices=listed, task=task.text))
    read = partial(_read_labels, names=names, most=most)
    try:
        if classifier is None:
            label: dict[str, Any] = {"type": "string", "enum": names}
            value = label if most == 1 else {"type": "array", "items": label, "minItems": 1, "maxItems": most}
            # Unless it has first said what is wanted, a small model picks one label, by the first word that matches.
            asked = _GIST if most == 1 else value | {"items": object_schema(question=_GIST, topic=label)}
            first = {"what_is_asked": asked} if ctx.is_small("classifier") else {}
            form = object_schema(**first, **{field: value})
            return list((await ctx.ask(prompt, role="classifier", schema=form, read=read, quiet=True)).value)
        agent = as_agent(classifier)
        if isinstance(agent, Function):
            text = (await ctx.run(agent, task, quiet=True)).text.strip()
            given = _listed(text) if text.startswith("[") else [text] if text else []
            with reading_as_first_edition(retraces_first_edition(ctx)):
                return [match_name(label, names) or label for label in given or []]
        result = await ctx.run(agent, prompt, role="classifier", tools=(), quiet=True, check=False)
        with reading_as_first_edition(retraces_first_edition(ctx)):
            return _read_answer(result.text, names, most)
    except (ReplyError, Unreadable) as error:
        ctx.warn(f"The task could not be classified. {error}")
        return []


def _read_answer(text: str, names: list[str], most: int) -> list[str]:
    try:
        return _read_labels(text, names, most)
    except ValueError as problem:
        raise ReplyError(f"The classifier's answer could not be used: {problem}.") from None


def _listed(text: str) -> list[str] | None:
    """The labels in a JSON array, or in an object's field."""
    for value in json_values(text):
        if isinstance(value, dict):
            value = value.get("route", value.get("topics", next(iter(value.values()), None)))
        if isinstance(value, str | list):
            return [str(label) for label in ([value] if isinstance(value, str) else value)]
    return None


def _read_labels(text: str, names: list[str], most: int) -> list[str]:
    given = _listed(text)
    if given is None:
        given = [text] if most == 1 else [part for part in text.replace("\n", ",").split(",") if part.strip()]
    return list(dict.fromkeys(read_choice(label, names) for label in given))
