"""The critic's turn. Its brief is built from `Work` alone, so nothing else can reach it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context
from patternry.core.base.errors import ConfigError, ReplyError
from patternry.core.base.json_data import as_text
from patternry.core.types.messages import Document, Image, Task
from patternry.core.types.tool import Tool
from patternry.patterns.common.first_verdicts import reading_as_recorded
from patternry.patterns.common.function import Function, Worker, as_agent
from patternry.patterns.common.workers import bullets, rebuilt
from patternry.patterns.reasoning.direct import Direct
from patternry.patterns.review.access import CRITIC_FILES, as_react, intercepted, screened
from patternry.patterns.review.default_critic import DefaultCritic
from patternry.patterns.review.findings import Finding, read_critique
from patternry.patterns.review.rubric import Rubric

_ATTEMPTS = 3
_MAX_LISTED = 500


@dataclass(frozen=True, kw_only=True)
class Work:
    """All that a critic is told."""

    task: str
    images: Sequence[Image] = ()
    files: Sequence[Document] = ()
    criteria: Sequence[str] = ()
    rubric: Rubric | None = None
    deferred: Sequence[Finding] = ()
    changes: Mapping[str, str] = field(default_factory=dict)
    output: str | None = None

    def facts(self, ctx: Context) -> str:
        files = [f"{path if path.isprintable() else repr(path)} ({how})" for path, how in self.changes.items()]
        if len(files) > _MAX_LISTED:
            files[_MAX_LISTED:] = [f"and {len(files) - _MAX_LISTED} more"]
        lists = {
            "criteria": bullets(self.criteria),
            "rubric": self.rubric.describe() if self.rubric else "",
            "deferred": bullets(f"{f.category} | {f.location} | {f.root_cause}" for f in self.deferred),
            "files": bullets(files),
        }
        parts = [ctx.prompt("critic_task", task=self.task)]
        parts += [ctx.prompt(f"critic_{name}", **{name: text}) for name, text in lists.items() if text]
        parts += [] if self.output is None else [ctx.prompt("critic_output", output=self.output)]
        return "\n\n".join(parts)


def check_critic(critic: Worker) -> None:
    def refuse_writers(agent: Agent) -> Agent:
        if hasattr(agent, "workspace") or hasattr(agent, "sandbox"):
            raise ConfigError(
                f"{type(agent).__name__} can change files, so it cannot be a critic. Use ReAct or Direct."
            )
        return agent

    rebuilt(as_agent(critic), refuse_writers)


async def criticise(
    ctx: Context, critic: Worker | None, work: Work, *, has_files: bool, earlier: Sequence[Finding] = ()
) -> list[Finding]:
    """The findings. `earlier` ones are blanked out of the work's output and of whatever the critic's tools return.

    Raises `ReplyError` if the critic gave neither a clear approval nor a finding to act on.
    """
    facts = replace(work, output=work.output and _without(earlier, work.output)).facts(ctx)
    if critic is None:
        paths = [path for path, how in work.changes.items() if how != "deleted"]
        agent: Agent = DefaultCritic(
            fill=ctx.prompt,
            facts=facts,
            paths=paths if work.changes or not has_files else None,
            categories=[category.name for category in work.rubric.categories] if work.rubric else (),
        )
    else:
        agent = screened(as_agent(critic), partial(_for_critic, ctx, earlier))
        agent = as_react(agent) if work.changes and isinstance(agent, Direct) else agent
    brief = ctx.prompt("critic", brief=facts)
    task, findings = Task(brief, work.images, files=work.files), dict[tuple[str, ...], Finding]()
    for _ in range(_ATTEMPTS):
        result = await ctx.run(
            agent, task, role="critic", tools=CRITIC_FILES if has_files else (), quiet=True, check=False
        )
        if result.status == "needs_human":
            ctx.stop("needs_human", result.reason)
        if isinstance(agent, Function) and result.text in ("", "[]"):
            return list(findings.values())
        with reading_as_recorded(ctx):
            critique = read_critique(result.text)
        for finding in critique.findings:  # a complete finding stands, even if the next reply leaves it out
            findings.setdefault((finding.severity, finding.category, finding.location, finding.root_cause), finding)
        # One that stopped short has not seen everything, and its text may be a file that it read.
        if result.status == "done" and not critique.incomplete and (critique.findings or critique.approves):
            return list(findings.values())
        lines = "\n".join(critique.incomplete)
        again = ctx.prompt("incomplete", lines=lines) if lines else ctx.prompt("no_verdict")
        task = Task(f"{brief}\n\n{again}") if isinstance(agent, Function) else Task(again, history=result.messages)
    if any(finding.blocks for finding in findings.values()):
        return list(findings.values())
    raise ReplyError(f"The critic gave no usable review in {_ATTEMPTS} tries. {lines or result.reason}".strip())


def _for_critic(ctx: Context, earlier: Sequence[Finding], tool: Tool) -> Tool | None:
    if any(tool.name == ours.name for ours in CRITIC_FILES):
        return None
    if not tool.read_only:
        if tool.read_only is None:  # one that says that it writes is left out without a word
            ctx.warn(f"The critic does not get {tool.name}. If it only reads, mark it: tool(function, read_only=True).")
        return None

    async def blanked(_: object, call: Callable[[], Awaitable[Any]]) -> Any:
        whole = as_text(value := await call())
        return value if (text := _without(earlier, whole)) == whole else text

    return intercepted(tool, blanked) if earlier else tool


def _without(findings: Sequence[Finding], text: str) -> str:
    for finding in findings:
        text = text.replace(finding.text, "[not shown]")
    return text
