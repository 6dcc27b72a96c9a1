"""`patternry run`."""

from __future__ import annotations

from patternry.agentfile.source import AgentSource
from patternry.cli.budgets import BudgetOption, parse_budget
from patternry.cli.common import (
    DEFAULT_STORE,
    AgentOption,
    JsonOption,
    LimitOptions,
    ModelOption,
    StoreOption,
    ToolsOption,
    UserOption,
    read_task,
    split_names,
)
from patternry.cli.each import Batch
from patternry.cli.live import terminal_approver, watch
from patternry.cli.sessions import as_before
from patternry.core.agents.options import RunOptions
from patternry.core.agents.sessions import Session
from patternry.core.base.errors import ConfigError
from patternry.core.types.messages import Task


def run(
    task: str | None = None,
    /,
    *,
    pattern: str | None = None,
    agent: AgentOption = None,
    model: ModelOption = None,
    tools: ToolsOption = "",
    image: list[str] | None = None,
    file: list[str] | None = None,
    workspace: str | None = None,
    run_id: str | None = None,
    session: str | None = None,
    user: UserOption = None,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
    budget: BudgetOption = None,
    limits: LimitOptions | None = None,
    batch: Batch | None = None,
) -> int:
    """Run an agent on a task.

    Args:
        task: What to do. Without it, the task is read from standard input.
        pattern: One of `patternry patterns`. Default: react.
        image: An image file or URL that belongs to the task. May be repeated.
        file: A document that belongs to the task: PDF, Word, PowerPoint, Excel, CSV, HTML or text. May be repeated.
        workspace: The folder that file and code tools work in.
        run_id: Name the run. The same id twice is one run.
        session: Make the run the next turn of this conversation. By default it keeps the last turn's agent.
    """
    if pattern and agent:
        raise ConfigError("Give --pattern or --agent, not both.")
    source = AgentSource(pattern=pattern, file=agent, model=model, tools=split_names(tools))
    if session is not None:
        source, workspace = as_before(Session(session, store), user, source, workspace)
    built = source.build()
    options = RunOptions(
        session=session,
        user=user,
        store=store,
        limits=limits.build() if limits else None,
        budget=parse_budget(budget),
        workspace=workspace,
        metadata=source.metadata(),
    )
    if batch:
        return batch.run(built, as_json=as_json, has_task=bool(task or image or file or run_id), **options)
    options["approve"] = terminal_approver()
    stream = built.stream(Task(read_task(task), images=image or (), files=file or ()), run_id=run_id, **options)
    return watch(stream, as_json=as_json, store=store)
