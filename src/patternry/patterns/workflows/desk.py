"""Desk: a front desk built from the other workflows. Code owns the flow, and each model has one bounded step."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from msgspec.structs import replace as amended

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, earlier_turns, retraces_first_edition
from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.base.threads import invoke
from patternry.core.parsing.schemas import read_value
from patternry.core.types.messages import Document, Task, user
from patternry.core.types.result import Output, Result
from patternry.patterns.common.checks import Check
from patternry.patterns.common.defaults import default_worker
from patternry.patterns.common.endings import end_if_incomplete, restated_by_the_rules
from patternry.patterns.common.function import Function, Worker, as_agent
from patternry.patterns.common.workers import Workers, named, rebuilt
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.workflows.checked import FALLBACK, PROMPTS, Gate, Judge, Stronger
from patternry.patterns.workflows.figures import Report, Settle, keeps_to, read_report, report_form, settle_figures
from patternry.patterns.workflows.labels import classify
from patternry.patterns.workflows.outcomes import Outcome, gaps_among, raise_any_error, retrying_on_resume, run_worker

MAX_HELPERS = 3
MAX_TOOL_ROUNDS = 8
# Controls, and characters that hide or reorder text. Joiners stay: Persian and emoji need them.
_UNSEEN = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u200b\u202a-\u202e\u2060\u2066-\u2069\ufeff\U000e0000-\U000e007f]"
)


@dataclass(frozen=True)
class Desk(Agent[Output]):
    """Clean, classify, ask at most three helpers in parallel, settle their figures, merge, check and render."""

    helpers: Workers = ()
    rules: Sequence[Check] = ()
    judge: Judge = None
    stronger: Stronger = None
    fallback: str = FALLBACK
    _: KW_ONLY
    clean: Callable[..., Any] | None = None
    """Takes the tidied message and returns the text that models may see."""
    classifier: Worker | None = None
    choose: Callable[..., Any] | None = None
    """Takes the labels and returns helpers' names. By default a label is a helper's name."""
    figures: Sequence[str] = ()
    """The names under which helpers report figures, so that theirs can be compared."""
    settle: Settle = None
    """Helpers' names, most trusted first, or a function of a figure's name and its values by helper."""
    render: Callable[..., Any] | None = None
    max_input: int = 8000

    roles = ("classifier", "helper", "merger", "judge")
    default_prompts = {
        "classify": "Topics:\n{choices}\n\nWhich topics does this message need, most important first? "
        'Reply as {"topics": ["NAME"]}.\n\nMessage: {task}',
        "figures": "{task}\n\nIf you find any of these, put them in `figures` under these names: {names}.",
        "reports": "Our helpers found this:\n{reports}",
        "settled": "These figures are final, whatever a helper said: {figures}",
        "merge": "Answer the user's last message briefly and in your own words, using only what the helpers found.",
        **PROMPTS,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        helpers = named("helpers", self.helpers)
        self._gate.validate()
        require_count("max_input", self.max_input)
        if self.classifier is not None:
            as_agent(self.classifier)
        for field in ("clean", "choose", "render"):
            if getattr(self, field) is not None and not callable(getattr(self, field)):
                raise ConfigError(f"{field} must be a function, not {getattr(self, field)!r}.")
        if not isinstance(self.figures, list | tuple) or not all(isinstance(name, str) for name in self.figures):
            raise ConfigError('figures is a list of names, such as ["refund", "delivery_days"].')
        for name in self.figures:
            if not name.strip() or not name.isprintable() or {'"', "\\"}.intersection(name):
                raise ConfigError(f"{name!r} cannot name a figure. Use plain words, without quotes or backslashes.")
        if not (self.settle is None or callable(self.settle) or isinstance(self.settle, list | tuple)):
            raise ConfigError("settle is a list of helpers' names, most trusted first, or a function (name, values).")
        for name in self.settle if isinstance(self.settle, list | tuple) else ():
            if name not in list(helpers):
                raise ConfigError(f"In settle: {unknown_name('helper', str(name), helpers)}")

    @property
    def _gate(self) -> Gate:
        return Gate(self.rules, self.judge, self.stronger, self.fallback)

    async def solve(self, task: Task, ctx: Context) -> object:
        ctx.draft(self.fallback)
        task = await self._cleaned(ctx, task)
        helpers = named("helpers", self.helpers) or {"default": await default_worker(ctx, name="default")}
        chosen = await self._chosen(ctx, task, helpers)
        outcomes = await self._consulted(ctx, task, {name: helpers[name] for name in chosen})
        reports = _reports(ctx, outcomes)

        figures, conflicts = await settle_figures(ctx, reports, self.settle)
        ctx.note(figures=figures, conflicts=conflicts)
        for conflict in conflicts:
            if conflict.settled is None:
                ctx.stop("needs_human", f"No rule settles {conflict.figure}: {as_text(conflict.values)}")

        found = "\n".join(f"{name}: {reports[name].answer if name in reports else '(no result)'}" for name in chosen)
        notes = [ctx.prompt("reports", reports=found), *([ctx.prompt("settled", figures=figures)] if figures else [])]
        informed = replace(task, history=(*task.history, user("\n\n".join(notes))))
        writer = Direct(name="merger", instructions=f"{self.instructions}\n\n{ctx.prompt('merge')}".strip())
        also = [_keeps_private(notes), *([keeps_to(figures, conflicts)] if conflicts else [])]
        with retrying_on_resume(outcomes):
            answer = await self._gate.answer(ctx, writer, informed, "merger", also=also)

        async def objection(text: str) -> str:
            result = Result(text=text, output=read_value(text, self.output), status="done")
            return "; ".join(await self._gate.objections(ctx, result, informed, also))

        if self.render:
            rendered = await ctx.step(self.render, answer, name="render")
            if retraces_first_edition(ctx):  # from here on it had the rendered text as its draft
                ctx.draft(rendered)
            answer = await restated_by_the_rules(
                ctx, "" if rendered is None else as_text(rendered), objection, task.text
            )
        await end_if_incomplete(ctx, answer, gaps_among(outcomes, (f"The work of {name}" for name in chosen)))
        return answer

    async def _cleaned(self, ctx: Context, task: Task) -> Task:
        """The history too: an earlier message holds the same secrets as it did when it was the task."""

        async def cleaned(text: str) -> str:
            text = _tidied(text)
            return _as_cleaned(await ctx.step(self.clean, text, name="clean")) if self.clean else text

        async def cleaned_files(files: Sequence[Document]) -> tuple[Document, ...]:
            if not self.clean:
                return tuple(files)
            return tuple([amended(file, text=await cleaned(file.text), pdf="") for file in files])

        text = await cleaned(task.text)
        if not text.strip() and not task.images and not task.files:
            ctx.stop("needs_human", "Nothing was left of the message after cleaning.")
        if len(text) > self.max_input:
            ctx.warn(f"The middle of the message was cut: it is longer than max_input={self.max_input} characters.")
        earlier = await self._earlier_turns_cleaned(ctx, task)
        history = [
            amended(turn, text=earlier[turn.digest] if turn.digest in earlier else await cleaned(turn.text))
            if turn.role == "user"
            else turn
            for turn in task.history
        ]
        history = [amended(turn, files=await cleaned_files(turn.files)) if turn.files else turn for turn in history]
        return Task(shorten(text, self.max_input), task.images, history, await cleaned_files(task.files))

    async def _cleaned_message(self, text: str) -> str:
        text = _tidied(text)
        text = _as_cleaned(await invoke(self.clean, text)) if self.clean else text
        return shorten(text, self.max_input) if text.strip() else "(Nothing was left of this message after cleaning.)"

    async def _earlier_turns_cleaned(self, ctx: Context, task: Task) -> dict[str, str]:
        """By digest. One step keeps only what `clean` changed, or each turn would store the whole session again."""
        known, clean = earlier_turns(ctx), self.clean
        texts = {
            turn.digest: _tidied(turn.text) for turn in task.history if turn.role == "user" and turn.digest in known
        }
        if not clean or not texts:
            return texts

        async def changes(old: dict[str, str]) -> dict[str, str]:
            new = {digest: _as_cleaned(await invoke(clean, text)) for digest, text in old.items()}
            return {digest: text for digest, text in new.items() if text != old[digest]}

        return texts | dict(await ctx.step(changes, texts, name="clean"))

    async def _chosen(self, ctx: Context, task: Task, helpers: Mapping[str, Agent]) -> list[str]:
        if len(helpers) == 1 and not self.classifier and not self.choose:
            labels = list(helpers)
        else:
            labels = await classify(ctx, task, helpers, self.classifier, field="topics", most=MAX_HELPERS)
        names = [label for label in labels if label in helpers]
        if self.choose:
            given = await ctx.step(self.choose, labels, name="choose") or []
            names = given if isinstance(given, list) else [given]
            for name in names:
                if name not in list(helpers):
                    raise ConfigError(f"From choose: {unknown_name('helper', str(name), helpers)}")
        chosen = list(dict.fromkeys(names))[:MAX_HELPERS] or [name for name in helpers if name == "default"]
        ctx.note(labels=labels, helpers=chosen)
        if not chosen:
            ctx.stop("needs_human", "No helper deals with this message.")
        return chosen

    async def _consulted(self, ctx: Context, task: Task, helpers: Mapping[str, Agent]) -> list[Outcome]:
        brief, form = task, report_form(tuple(dict.fromkeys(self.figures)))
        if self.figures:
            brief = task.with_text(ctx.prompt("figures", task=task.text, names=", ".join(self.figures)))
        return await ctx.gather(
            *(
                run_worker(ctx, name, agent, task, "helper")
                if isinstance(agent, Function)
                else run_worker(ctx, name, replace(rebuilt(agent, _bounded), output=form), brief, "helper")
                for name, agent in helpers.items()
            )
        )


def _reports(ctx: Context, outcomes: Sequence[Outcome]) -> dict[str, Report]:
    reports = {outcome.worker: read_report(ctx, outcome.text) for outcome in outcomes if outcome.answered}
    missing = {outcome.worker: outcome.reason for outcome in outcomes if not outcome.answered}
    ctx.note(reports=reports, missing=missing)
    if not reports:
        raise_any_error(outcomes)
    if not reports or any(outcome.status == "needs_human" for outcome in outcomes):
        ctx.stop("needs_human", "; ".join(f"{name}: {reason}" for name, reason in missing.items()))
    return reports


def _keeps_private(notes: Sequence[str]) -> Check:
    def is_no_echo(answer: object) -> str | None:
        is_echo = any(note.strip() in as_text(answer) for note in notes if note.strip())
        return "Do not repeat the helpers' notes: write a reply to the user." if is_echo else None

    return is_no_echo


def _bounded(agent: Any) -> Any:
    has_more = getattr(agent, "max_steps", 0) > MAX_TOOL_ROUNDS
    return replace(agent, max_steps=MAX_TOOL_ROUNDS) if has_more else agent


def _tidied(text: str) -> str:
    lines = _UNSEEN.sub("", unicodedata.normalize("NFC", text)).splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(" ".join(line.split()) for line in lines)).strip()


def _as_cleaned(text: object) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"clean must return the cleaned text, not {text!r}.")
    return text
