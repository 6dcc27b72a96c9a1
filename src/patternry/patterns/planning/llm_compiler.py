"""LLMCompiler (Kim et al. 2023, arXiv 2312.04511): stream a graph of calls, run each when it is ready, then join."""

from __future__ import annotations

import re
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ReplyError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.edition import reading_as_first_edition
from patternry.core.parsing.leaks import refuse_plan
from patternry.core.parsing.replies import Unreadable, read_labels
from patternry.core.runtime.toolsets import check_tools
from patternry.core.steps.ask import READ_ATTEMPTS
from patternry.core.steps.long_results import without_pointers
from patternry.core.types.messages import Task, assistant, user
from patternry.core.types.result import Output
from patternry.core.types.tool import FIND_TOOLS, ToolLike, describe_tools
from patternry.patterns.common import finding
from patternry.patterns.common.finding import can_search, find_tools, for_planner
from patternry.patterns.common.schemas import TEXT, object_schema
from patternry.patterns.common.verdicts import fields_of
from patternry.patterns.common.written_calls import signatures
from patternry.patterns.planning.call_graph import CallGraph
from patternry.patterns.planning.call_syntax import DOLLAR, PlanReader, plan_example, plan_schema

PROMPTS = {
    "plan": """\
Tools:
{tools}

Plan the calls that the task needs, one to a numbered line. $1 stands for the result of call 1, \
and $$1 for one dollar. Calls that do not use each other's results run at the same time. End with join(). \
An example with other tools:

1. price(item="chain")
2. price(item="saddle")
3. total(amounts=[$1, $2])
4. join()

{earlier}Write only the plan, for this task:
{task}""",
    "plan_json": plan_example(DOLLAR) + "\n\nYour tools:\n{tools}\n\n{earlier}Task: {task}",
    "replan": """\
These calls were made already:
{calls}

That was not enough: {reason}
Plan only the new calls, numbered from {next}. They may use the results above. A call that failed will fail again: \
its argument may be of the wrong kind, which another tool can look up.

""",
    "fix_plan": "Part of that plan cannot run: {problem}. These calls stand:\n{calls}\n\n"
    "Write only the calls that are still needed, numbered from {next}.",
    "join": """\
These calls were made:
{calls}

If more calls are needed, reply only "Replan:" and what is missing. Otherwise give the answer to this task:
{task}""",
    "join_json": """\
These calls were made:
{calls}

Task: {task}

Give the answer as JSON: {"answer": TEXT}. Only if it takes another call, reply {"replan": "what is missing"}.""",
    "answer": """\
These calls were made, and no more can be:
{calls}

With no account of the calls, give your best answer to this task:
{task}""",
    **finding.PROMPTS,
}

_JOIN = {"anyOf": [object_schema(answer=TEXT), object_schema(replan=TEXT)]}
_PAPERS_ACTION = re.compile(r"(finish|replan) ?\((.*)\)[*`. ]{0,4}", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class LLMCompiler(Agent[Output]):
    """Plan tool calls as a graph and run them in parallel, starting while the plan is still being written."""

    tools: ToolLike = ()
    replans: int = 2

    pattern = "llm-compiler"
    roles = ("planner", "joiner")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        require_count("replans", self.replans, at_least=0)

    async def solve(self, task: Task, ctx: Context) -> str:
        graph = CallGraph(ctx, await ctx.tools(self.tools))
        reasons: list[str] = []
        ctx.note(replans=reasons)

        async with ctx.closing(partial(self._answer, task, ctx, graph)):
            await find_tools(ctx, graph.tools, task.text)
            while graph.tools:
                may_replan, made = len(reasons) < self.replans, len(graph.nodes)
                await self._plan(task, ctx, graph, reasons[-1] if reasons else "", may_search=may_replan)
                reason = await _wait(graph, until_failure=may_replan)
                if not may_replan:
                    break
                if can_search(graph.tools) and any(
                    n.planned.tool == FIND_TOOLS for n in [*graph.nodes.values()][made:]
                ):
                    reason = reason or "the tools that were found have not been used."
                if not reason:
                    answer, reason = await self._join(task, ctx, graph)
                    if not reason:
                        return answer
                reasons.append(reason)
        return await self._answer(task, ctx, graph)

    async def _plan(self, task: Task, ctx: Context, graph: CallGraph, reason: str, *, may_search: bool) -> None:
        """Start each call as its line arrives. Whatever cannot run goes back to the planner."""
        offered = for_planner(ctx, graph.tools, may_search=may_search)
        is_small = ctx.is_small("planner")
        earlier = reason and ctx.prompt("replan", calls=graph.report(), reason=reason, next=graph.next_number)
        values = {"task": task.text, "tools": describe_tools(offered), "earlier": earlier}
        conversation = ctx.conversation(ctx.prompt("plan_json" if is_small else "plan", **values))
        for _ in range(READ_ATTEMPTS):
            schema = plan_schema(offered, DOLLAR, graph.next_number) if is_small else None
            reader = PlanReader({**graph.tools, **offered}, DOLLAR)
            is_inherited = retraces_first_edition(ctx)
            start = partial(_start_line, graph, reader, is_inherited)
            reply = await ctx.ask(conversation, role="planner", schema=schema, on_line=start, quiet=True)
            if not graph.plan_size:
                _start_json(graph, reader, is_inherited, reply.text)
            if not (problem := graph.close_plan()):
                return
            fix = ctx.prompt("fix_plan", problem=problem, calls=graph.report(), next=graph.next_number)
            conversation.add(assistant(reply.text), user(fix))
        raise ReplyError(f"The model's plan could not be used: {problem}.")

    async def _join(self, task: Task, ctx: Context, graph: CallGraph) -> tuple[str, str]:
        """The answer, or else the reason for a new plan."""
        if ctx.is_small("joiner"):
            prompt = ctx.prompt("join_json", task=task.text, calls=graph.report())
            reply = await ctx.ask(prompt, role="joiner", schema=_JOIN, read=_read_join, quiet=True)
            return reply.value[0], reply.value[1]
        prompt = ctx.prompt("join", task=task.text, calls=graph.report())

        def read(text: str) -> tuple[str, str]:
            answer, reason = _read_free_join(text)
            return refuse_plan(answer, signatures(graph.tools)), reason

        reply = await ctx.ask(prompt, role="joiner", read=read, quiet=True)
        return reply.value[0], reply.value[1]

    async def _answer(self, task: Task, ctx: Context, graph: CallGraph) -> str:
        prompt = ctx.prompt("answer", task=task.text, calls=without_pointers(graph.report()))
        return (await ctx.ask(prompt, role="joiner", output=self.output, final=True)).text


async def _wait(graph: CallGraph, *, until_failure: bool) -> str:
    """Wait for every call, or only until one fails, and then say which."""
    async with aclosing(graph.outcomes()) as outcomes:
        async for node in outcomes:
            if until_failure and node.status == "failed":
                return f"{node.mark} failed."
    return ""


def _read_join(text: str) -> tuple[str, str]:
    found = {name: as_text(value).strip() for name, value in fields_of(text, "answer", "replan").items()}
    if "replan" in found and not found.get("answer"):
        return "", found["replan"] or "more calls are needed."
    if found and not found["answer"]:
        raise Unreadable("its answer is empty")
    return found.get("answer", text), ""


def _read_free_join(text: str) -> tuple[str, str]:
    """Whatever does not ask for a new plan is the answer, as it stands: the task may want JSON."""
    if action := _PAPERS_ACTION.fullmatch(read_labels(text, ["Action"]).get("Action", text).strip(" \r\n*`")):
        if action[1].lower() == "finish":
            return action[2].strip() or text, ""
        return "", action[2].strip() or "more calls are needed."
    reason = read_labels(text, ["Replan"]).get("Replan")
    if reason is None and not (found := fields_of(text, "answer", "replan")).get("answer"):
        reason = found["replan"] if isinstance(found.get("replan"), str) else None
    if reason is not None or text.strip(" \n*.\"'`").lower() == "replan":
        return "", reason or "more calls are needed."
    return text, ""


def _start_line(graph: CallGraph, reader: PlanReader, is_inherited: bool, line: str) -> None:
    try:
        with reading_as_first_edition(is_inherited):
            call = reader.line(line)
        if call:
            graph.add(call)
    except Unreadable as problem:
        graph.reject(str(problem))


def _start_json(graph: CallGraph, reader: PlanReader, is_inherited: bool, text: str) -> None:
    try:
        with reading_as_first_edition(is_inherited):
            calls = reader.json(text, graph.next_number)
        for call in calls:
            graph.add(call)
    except Unreadable as problem:
        graph.reject(str(problem))
