"""`LATSAgent`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, describe, text_tools
from agent_patterns.core.base_agent import LLMConfigs
from patternry import LATS, Agent, Context, Result, Task, Tool, ToolCall
from patternry.core.base.errors import require_count
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import Unreadable, labelled_parts
from patternry.patterns.common.verdicts import read_score
from patternry.patterns.reasoning.judging import Judge
from patternry.patterns.reasoning.lats import Search
from patternry.patterns.reasoning.lats_tree import Move, Node, Tree

PROMPTS = {
    "Expand": (
        """\
Propose different next steps towards solving the task, each as a block:

EXPANSION 1:
ACTION: the step
STATE: what is known after it""",
        "Task: {task}\n\nSteps so far:\n{path}\n\nNow: {current_state}\n\nPropose {num_expansions}.",
    ),
    "Evaluate": (
        "Rate how near these steps come to solving the task, from 0 to 1. Give 1 only if they solve it. "
        "Reply with one line: SCORE: number",
        "Task: {task}\n\nSteps:\n{path}\n\nNow: {current_state}",
    ),
    "FinalOutput": (
        "From the best steps that the search found, give the answer to the task.",
        "Steps:\n{path}\n\nTask: {task}",
    ),
}
_TOOLS = "\n\nAn ACTION can call one of these tools, written as name(input). Its real result replaces the STATE.\n"
_CALL = re.compile(r"(?:(?:use|call|run) )?`?([\w.-]++)`? ?(?:\((.*)\)|\[(.*)\]|:(.*))", re.IGNORECASE | re.DOTALL)


class TreeNode:
    """A node of `agent.state["root"]`. `value` is the sum of what its `visits` earned."""

    def __init__(self, state_description: str, action: str | None = None, parent: TreeNode | None = None) -> None:
        self.state_description, self.action, self.parent = state_description, action, parent
        self.children: list[TreeNode] = []
        self.visits, self.value, self.is_terminal = 0, 0.0, False

    def average_value(self) -> float:
        return self.value / self.visits if self.visits else 0.0

    def ucb_score(self, exploration_weight: float = 1.41) -> float:
        if not self.visits:
            return math.inf
        siblings = max(self.parent.visits, 1) if self.parent else 1
        return self.average_value() + exploration_weight * math.sqrt(math.log(siblings) / self.visits)


@dataclass(frozen=True, kw_only=True)
class _Expansion(Move):
    state: str = ""
    """What the model expects. Where the move calls a tool, the result replaces it."""


class _Spent(Exception):
    """The search has used up its nodes or its rounds."""


@dataclass(frozen=True, kw_only=True)
class ScriptedLATS(LATS):
    """One call proposes all of a node's children, and a perfect score solves the task."""

    script: Script
    descriptions: str
    max_nodes: int

    pattern = "lats"

    async def solve(self, task: Task, ctx: Context) -> str:
        search = Search(task, ctx, await self._safe_tools(ctx), Judge(ctx, task), Tree())
        async with ctx.closing(partial(self._answer, search)):
            with suppress(_Spent):
                await self._search(search)
        ctx.note(search.tree.to_state(), rounds=_rounds(search.tree))
        return await self._answer(search)

    async def _propose(self, search: Search, node: Node) -> list[Move]:
        count = min(self.samples, self.max_nodes + 1 - len(search.tree.nodes))
        if count < 1 or _rounds(search.tree) >= self.rollouts:
            raise _Spent

        def with_tools(step: str) -> Mapping[str, str]:
            prompt = self.script.load(step)
            return {**prompt, "system": prompt.get("system", "") + _TOOLS + self.descriptions}

        script = Script(with_tools) if search.tools else self.script
        read, values = partial(_read_expansions, tools=search.tools), _view(search, node)
        moves = await script.value_or(list[Move](), search.ctx, "Expand", "actor", read, num_expansions=count, **values)
        return moves[:count]

    async def _take(self, search: Search, parent: Node, move: Move) -> Node:
        ctx, node = search.ctx, Node(move=move, parent=parent)
        node.observation = (await ctx.call(move.call, search.tools)).text if move.call else getattr(move, "state", "")
        node.score = await self.script.value_or(None, ctx, "Evaluate", "scorer", read_score, **_view(search, node))
        node.solved = (node.score or 0) >= self.threshold
        node.ended = node.solved or node.depth >= self.max_depth
        return node

    async def _answer(self, search: Search) -> str:
        values = {"task": search.task.text, "path": search.tree.best.trajectory, "iterations": _rounds(search.tree)}
        return await self.script.text(search.ctx, "FinalOutput", "actor", **values)


def _rounds(tree: Tree) -> int:
    return sum(node.expansions for node in tree.nodes)


def _view(search: Search, node: Node) -> dict[str, str]:
    state = node.observation or node.move.thought or "Nothing has been done yet."
    return {"task": search.task.text, "path": node.trajectory, "current_state": state}


def _read_expansions(text: str, tools: Mapping[str, Tool]) -> list[Move]:
    text = re.sub(r"(?im)^[ \t#*_]{0,12}+EXPANSION[ \d*_]{0,12}+$", "EXPANSION:", text.replace("\r", ""))
    moves: list[_Expansion] = []
    for label, value, _ in labelled_parts(text, ("EXPANSION", "ACTION", "STATE")):
        if label == "ACTION" and value:
            call = _read_call(value, tools)
            moves.append(_Expansion(call=call) if call else _Expansion(thought=value))
        elif label == "STATE" and moves:
            moves[-1] = replace(moves[-1], state=value)
    if not moves:
        raise Unreadable("it has no ACTION line")
    return list(moves)


def _read_call(action: str, tools: Mapping[str, Tool]) -> ToolCall | None:
    match = _CALL.fullmatch(action.strip("`. "))
    name = match_name(match[1], tools) if match else None
    if not match or name is None:
        return None
    given = (match[2] or match[3] or match[4] or "").strip()
    is_quoted = len(given) > 1 and given[0] in "\"'" and given.find(given[0], 1) == len(given) - 1
    return ToolCall(name=name, arguments={"input": given[1:-1] if is_quoted else given})


class LATSAgent(PatternAgent):
    """Search a tree of steps, really calling the tools. Roles: thinking, evaluation."""

    _default_prompts = PROMPTS
    _roles = {"": ["thinking"], "scorer": ["evaluation", "thinking"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        tools: Functions | None = None,
        max_expansions: int = 10,
        max_depth: int = 5,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
        *,
        max_iterations: int | None = None,
        exploration_weight: float = 1.41,
        num_expansions: int = 3,
    ) -> None:
        """`max_expansions` caps the nodes. `max_iterations` caps the rounds of expansion, in place of that default."""
        self.tools = {} if tools is None else tools
        self.max_expansions, self.max_depth = max_expansions, max_depth
        self.max_iterations = max_expansions if max_iterations is None else max_iterations
        self.exploration_weight, self.num_expansions = exploration_weight, num_expansions
        self._counts_nodes = max_iterations is None or max_expansions != 10
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        for name in ("max_expansions", "max_iterations", "num_expansions"):
            require_count(name, getattr(self, name))
        return ScriptedLATS(
            text_tools(self.tools),
            samples=self.num_expansions,
            rollouts=self.max_iterations,
            max_depth=self.max_depth,
            exploration=self.exploration_weight,
            score_weight=1,
            prune=0,
            memory=0,
            safe=True,
            descriptions=describe(self.tools),
            max_nodes=self.max_expansions if self._counts_nodes else self.max_iterations * self.num_expansions,
            **shared,
        )

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        entries = [_named(entry) for entry in result.state.get("tree", [])]
        nodes: dict[str, TreeNode] = {}
        for entry in entries:
            parent = nodes.get(entry["parent"])
            node = nodes[entry["id"]] = TreeNode(entry["state"] if parent else task, entry["action"] or None, parent)
            node.visits, node.value, node.is_terminal = (
                entry["visits"],
                entry["value"] * entry["visits"],
                entry["solved"],
            )
            if parent:
                parent.children.append(node)
        best = [entries[place] for place in result.state.get("best_path", [])]
        newest = nodes[entries[-1]["id"]].parent if entries else None
        return {
            **dict.fromkeys(("task", "input_task"), task),
            "tree": {entry["id"]: entry for entry in entries},
            "root": nodes.get("0"),
            "current_node": best[-1]["id"] if best else None,
            "best_path": best,
            "expanded_children": newest.children if newest else [],
            "budget_exhausted": error is None and not any(entry["solved"] for entry in entries),
            "iterations": result.state.get("rounds", 0),
            "final_answer": answer,
            "error": error,
        }


def _named(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "id": str(entry["id"]),
        "parent": None if entry["parent"] is None else str(entry["parent"]),
        "action": entry["action"] or entry["thought"],
        "state": entry["observation"],
        **{key: entry[key] for key in ("score", "value", "visits", "solved")},
    }
