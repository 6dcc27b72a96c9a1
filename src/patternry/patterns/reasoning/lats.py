"""Language Agent Tree Search (Zhou et al. 2023, arXiv 2310.04406): Monte Carlo tree search over an agent's steps."""

from __future__ import annotations

from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, TypeVar

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, offer_evidence, retraces_first_edition
from patternry.core.base.errors import ConfigError, ReplyError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable
from patternry.core.parsing.schemas import read_value, schema_of
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolLike, describe_tools
from patternry.patterns.common.checks import Check
from patternry.patterns.common.schemas import TEXT, object_schema
from patternry.patterns.common.verdicts import SCORE, fields_of, read_score
from patternry.patterns.common.written_calls import read_json_turn, turn_schema
from patternry.patterns.reasoning import judging
from patternry.patterns.reasoning.judging import Judge, Unjudged, check_judging
from patternry.patterns.reasoning.lats_tree import Move, Node, Tree

T = TypeVar("T")

PROMPTS = {
    "act": """\
Tools:
{tools}

{reflections}Task:
{task}

Steps so far:
{trajectory}

{tried}Give one next step as JSON: {"thought": "what you have, and which tool takes that", "tool": "its name", \
"arguments": {...}}. Once the steps show the answer, give {"answer": TEXT}.""",
    "think": """\
{reflections}Task:
{task}

Steps so far:
{trajectory}

{tried}Give one next step as JSON: {"thought": "one small step"}. \
Once the steps show the answer, give {"answer": TEXT}.""",
    "answer": """\
{reflections}Task:
{task}

Steps so far:
{trajectory}

{tried}No more steps can be taken. Give your best answer as JSON: {"answer": TEXT}.""",
    "score": """\
{reflections}Task:
{task}

Steps so far:
{trajectory}

How likely are these steps to lead to a correct answer, from 0 to 10? Reply as JSON: {"score": number}""",
    "reflect": """\
Task:
{task}

Your attempt:
{trajectory}

It failed. In two sentences at most: what went wrong, and what should be tried instead?""",
    **judging.PROMPTS,
}


@dataclass(frozen=True)
class Search:
    """What one run works with."""

    task: Task
    ctx: Context
    tools: Mapping[str, Tool]
    judge: Judge
    tree: Tree


@dataclass(frozen=True)
class LATS(Agent[Output]):
    """Search a tree of possible steps, really taking each, until one path solves the task."""

    tools: ToolLike = ()
    evaluator: Check | Agent | None = None
    _: KW_ONLY
    samples: int = 3
    """How many moves are sampled at each expansion: the paper's n."""
    rollouts: int = 8
    max_depth: int = 5
    exploration: float = 1.0
    """The weight w in UCT."""
    score_weight: float = 0.5
    """The paper's lambda: the model's score counts this much, and self-consistency the rest."""
    prune: float = 0.8
    """A step that scores below this share of its best sibling's score waits until no new sibling can be sampled."""
    memory: int = 3
    """How many of the latest failures are shown with their reflections. With 0, none is reflected on."""
    safe: Sequence[str] | bool = ()
    """Tools that may be tried although they are not marked `read_only`. True means all of them."""
    tests: Sequence[str] | bool = ()
    threshold: float = 1.0

    pattern = "lats"
    roles = ("actor", "scorer", "evaluator", "reflector")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        check_judging(self.evaluator, self.tests, self.threshold)
        for name in ("samples", "rollouts", "max_depth"):
            require_count(name, getattr(self, name))
        require_count("memory", self.memory, at_least=0)
        for name, most in {"exploration": 100, "score_weight": 1, "prune": 1}.items():
            if not isinstance(getattr(self, name), int | float) or not 0 <= getattr(self, name) <= most:
                raise ConfigError(f"{name} must be a number from 0 to {most}, not {getattr(self, name)!r}.")
        is_names = isinstance(self.safe, list | tuple) and all(isinstance(name, str) for name in self.safe)
        if not (is_names or isinstance(self.safe, bool)):
            raise ConfigError(f"safe is a list of tools' names, or True for all of them, not {self.safe!r}.")

    async def solve(self, task: Task, ctx: Context) -> str:
        judge = await Judge.prepare(ctx, task, self.evaluator, self.tests)
        search = Search(task, ctx, await self._safe_tools(ctx), judge, Tree())
        async with ctx.closing(partial(self._answer, search)):
            try:
                failure = await self._search(search)
            except Unjudged as error:
                if not retraces_first_edition(ctx):
                    ctx.draft(search.tree.best.move.answer or error.answer)
                ctx.stop("needs_human", str(error))
            if failure and search.tree.best.move.answer:
                best = search.tree.best
                ctx.stop("needs_human", f"{failure} {best.observation}".strip(), best.move.answer)
            if failure:  # the search ran out before there was an answer to judge
                ctx.stop("limit", failure)
        return await self._answer(search)

    async def _search(self, search: Search) -> str:
        """Go on until a node solves the task, or else say why none did."""
        tree, rollouts = search.tree, 0
        while rollouts < self.rollouts:
            if not tree.root.is_open:
                return "No answer passed, and the model proposes nothing new."
            node = start = tree.root.select(self.exploration, self.prune)
            while not node.ended and (children := await self._expand(search, node)):  # expand, then simulate
                node = max(children, key=lambda child: (child.solved, child.value))
            if node is start:
                continue  # every sample had been tried already, which says nothing about the path
            rollouts += 1
            node.backpropagate((node.score or 0) if node.ended else 0)
            search.ctx.note(tree.to_state())
            if node.solved:
                return ""
            if node.ended and self.memory and rollouts < self.rollouts:
                tree.reflections.append((node, await self._reflect(search, node)))
        return f"No answer passed in rollouts={self.rollouts}."

    async def _expand(self, search: Search, node: Node) -> list[Node]:
        """Sample moves, take each new one, and value it by its score and by how many samples agreed on it."""
        moves = await self._propose(search, node)
        new = {move.identity: move for move in moves if move.identity not in node.samples}
        node.samples.update(move.identity for move in moves)
        node.expansions, node.saturated = node.expansions + 1, not new
        children = await readable(search.ctx, [self._take(search, node, move) for move in new.values()])
        for child in children:
            agreement = node.samples[child.move.identity] / node.samples.total()
            child.value = self.score_weight * (child.score or 0) + (1 - self.score_weight) * agreement
            search.tree.add(child)
        search.ctx.note(search.tree.to_state())
        if (best := search.tree.best).move.call:
            offer_evidence(search.ctx, best.step)
        else:
            search.ctx.draft(best.move.answer or best.step)
        return children

    async def _propose(self, search: Search, node: Node) -> list[Move]:
        step = "answer" if node.depth + 1 >= self.max_depth else "act" if search.tools else "think"
        return await readable(search.ctx, [self._sample(search, node, step) for _ in range(self.samples)])

    async def _sample(self, search: Search, node: Node, step: str) -> Move:
        ctx, tools = search.ctx, search.ctx.shown(search.tools)
        tried = "".join(f"Tried already, so do something else:\n{child.step}\n\n" for child in node.children)
        prompt = ctx.prompt(step, tools=describe_tools(tools), tried=tried, **self._view(search, node))
        if self.output is not None:
            prompt += f"\nThe answer must match this schema: {as_text(schema_of(self.output))}"
        schema = _move_schema(step, tools) if ctx.is_small("actor") else None
        read = partial(_read_move, tools={**search.tools, **tools})
        move: Move = (await ctx.ask(prompt, role="actor", schema=schema, read=read, quiet=True)).value
        return move

    async def _take(self, search: Search, parent: Node, move: Move) -> Node:
        node = Node(move=move, parent=parent)
        if move.answer is not None:
            node.score, node.observation = await self._reward(search, move.answer)
            node.ended, node.solved = True, node.score >= self.threshold
        elif node.depth >= self.max_depth:
            node.score, node.ended = 0.0, True
        else:
            if move.call:
                node.observation = (await search.ctx.call(move.call, search.tools)).text
            prompt = search.ctx.prompt("score", **self._view(search, node))
            read = partial(read_score, out_of=10)
            node.score = (await search.ctx.ask(prompt, role="scorer", schema=SCORE, read=read, quiet=True)).value
        return node

    async def _reward(self, search: Search, answer: str) -> tuple[float, str]:
        read = partial(read_value, first_edition=retraces_first_edition(search.ctx))
        try:
            value = answer if self.output is None else read(answer, self.output)
        except Unreadable as error:
            return 0.0, f"The answer is not in the required form: {error}"
        verdict = await search.judge(value)
        return verdict.score, verdict.feedback

    async def _reflect(self, search: Search, node: Node) -> str:
        prompt = search.ctx.prompt("reflect", task=search.task.text, trajectory=node.trajectory)
        return (await search.ctx.ask(prompt, role="reflector", quiet=True)).text.strip()

    async def _answer(self, search: Search) -> str:
        best = search.tree.best
        return best.move.answer or (await self._sample(search, best, "answer")).answer or ""

    def _view(self, search: Search, node: Node) -> dict[str, str]:
        """What the actor and the scorer both see."""
        failures = search.tree.reflections[-self.memory :]
        shown = "".join(f"A failed attempt:\n{end.trajectory}\nLesson: {lesson}\n\n" for end, lesson in failures)
        return {"task": search.task.text, "trajectory": node.trajectory, "reflections": shown}

    async def _safe_tools(self, ctx: Context) -> dict[str, Tool]:
        """Branches share one world and none can be undone, so only tools that leave it as it is are tried."""
        tools = await ctx.tools(self.tools)
        safe = list(tools) if self.safe is True else self.safe or ()
        if held_back := [name for name, tool in tools.items() if not tool.read_only and name not in safe]:
            ctx.warn(
                f"LATS will not try {', '.join(held_back)}: it takes steps that it may then abandon. If that does no "
                f"harm, mark the tool with @tool(read_only=True) or pass safe={held_back}."
            )
        return {name: tool for name, tool in tools.items() if name not in held_back}


async def readable(ctx: Context, works: Sequence[Awaitable[T]]) -> list[T]:
    """Run them together. One whose reply cannot be read is left out, unless that leaves none."""

    async def outcome(work: Awaitable[T]) -> T | ReplyError:
        try:
            return await work
        except ReplyError as error:
            return error

    outcomes = await ctx.gather(*map(outcome, works))
    values = [value for value in outcomes if not isinstance(value, ReplyError)]
    if outcomes and not values:
        raise next(error for error in outcomes if isinstance(error, ReplyError))
    return values


def _move_schema(step: str, tools: Mapping[str, Tool]) -> dict[str, Any]:
    if step == "think":
        return {"anyOf": [object_schema(thought=TEXT), object_schema(answer=TEXT)]}
    return turn_schema(tools if step == "act" else {})


def _read_move(text: str, tools: Mapping[str, Tool]) -> Move:
    found = fields_of(text, "thought", "tool", "action", "answer", "final answer")
    given = {name: as_text(value).strip() for name, value in found.items() if as_text(value).strip()}
    if not given:
        raise Unreadable("it must be one complete JSON object with a step or an answer")
    if given.keys() == {"thought"}:
        return Move(thought=given["thought"])
    turn = read_json_turn(text, tools)
    if turn.calls:
        return Move(thought=turn.thought, call=turn.calls[0])
    return Move(thought=turn.thought, answer=turn.answer)
