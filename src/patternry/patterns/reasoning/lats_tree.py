"""The search tree of LATS."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from patternry.core.base.json_data import as_text, fingerprint
from patternry.core.base.text import shorten
from patternry.core.types.messages import ToolCall

_LONGEST_OBSERVATION = 4000


@dataclass(frozen=True, kw_only=True)
class Move:
    """A tool call, an answer, or with neither a step of reasoning."""

    thought: str = ""
    call: ToolCall | None = None
    answer: str | None = None

    @property
    def identity(self) -> str:
        """The same for samples that do the same thing, whatever reason they give."""
        if self.call:
            return fingerprint(self.call.name, self.call.arguments)
        return fingerprint(self.answer is None, " ".join((self.answer or self.thought).split()))

    @property
    def action(self) -> str:
        return f"{self.call.name}({as_text(self.call.arguments)})" if self.call else ""


@dataclass(eq=False)
class Node:
    id: int = 0
    move: Move = Move()
    parent: Node | None = None
    observation: str = ""
    score: float | None = None
    """The model's score or, at an ending, the reward."""
    value: float = 0.0
    visits: int = 1
    """As in the paper, a node's first evaluation counts as a visit."""
    ended: bool = False
    solved: bool = False
    children: list[Node] = field(default_factory=list)
    samples: Counter[str] = field(default_factory=Counter)
    """How often each move was proposed here."""
    expansions: int = 0
    saturated: bool = False
    """Its latest expansion brought no new move."""

    @property
    def path(self) -> list[Node]:
        """From the root down to this node."""
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]

    @property
    def depth(self) -> int:
        return len(self.path) - 1

    @property
    def is_open(self) -> bool:
        """Whether anything is left to try at or below it."""
        return not self.ended and (not self.saturated or any(child.is_open for child in self.children))

    @property
    def step(self) -> str:
        move = self.move
        observation = shorten(self.observation, _LONGEST_OBSERVATION)
        parts = {"Thought": move.thought, "Action": move.action, "Answer": move.answer, "Observation": observation}
        return "\n".join(f"{label}: {text}" for label, text in parts.items() if text)

    @property
    def trajectory(self) -> str:
        return "\n".join(node.step for node in self.path[1:]) or "(none yet)"

    def uct(self, exploration: float) -> float:
        assert self.parent
        return self.value + exploration * math.sqrt(math.log(self.parent.visits) / self.visits)

    def select(self, exploration: float, prune: float = 0) -> Node:
        """Descend by the best UCT at each level, to the node that is to be expanded."""
        node = self
        while (choices := node._choices(prune)) and not node._is_due_to_widen:
            node = max(choices, key=lambda child: child.uct(exploration))
        return node

    def _choices(self, prune: float) -> list[Node]:
        """While new moves can be had here, sampling one beats exploring a child that scored far below the best."""
        best = max((child.score or 0 for child in self.children if not child.ended), default=0)
        least = 0 if self.saturated else round(prune * best, 9)
        return [child for child in self.children if (child.score or 0) >= least and child.is_open]

    @property
    def _is_due_to_widen(self) -> bool:
        """Progressive widening: the first samples may all be bad, so a node that keeps failing gets more."""
        return not self.saturated and self.visits > (self.expansions + 1) ** 2

    def backpropagate(self, reward: float) -> None:
        for node in self.path:
            node.visits += 1
            node.value += (reward - node.value) / node.visits

    def to_state(self) -> dict[str, Any]:
        move = self.move
        return {
            "id": self.id,
            "parent": self.parent.id if self.parent else None,
            "thought": move.thought,
            "action": move.action,
            "observation": self.observation,
            "answer": move.answer,
            "score": self.score,
            "value": round(self.value, 4),
            "visits": self.visits,
            "solved": self.solved,
        }


class Tree:
    def __init__(self) -> None:
        self.root = Node()
        self.nodes = [self.root]
        self.reflections: list[tuple[Node, str]] = []

    def add(self, node: Node) -> None:
        assert node.parent
        node.id = len(self.nodes)
        node.parent.children.append(node)
        self.nodes.append(node)

    @property
    def best(self) -> Node:
        """The solution, else the best answer, else the end of the most promising path."""
        if endings := [node for node in self.nodes if node.solved or node.move.answer is not None]:
            return max(endings, key=lambda node: (node.solved, node.score, node.value))
        node = self.root
        while node.children:
            node = max(node.children, key=lambda child: child.value)
        return node

    def to_state(self) -> dict[str, Any]:
        return {
            "tree": [node.to_state() for node in self.nodes],
            "best_path": [node.id for node in self.best.path],
            "reflections": [text for _, text in self.reflections],
        }
