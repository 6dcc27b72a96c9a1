"""One agent's execution: its model, prompts, budget and draft. Every step takes the frame that it belongs to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from patternry.core.base.errors import ConfigError, unknown_name
from patternry.core.base.templates import render
from patternry.core.base.text import clean
from patternry.core.budget.tree import BudgetNode
from patternry.core.parsing.signatures import Arguments
from patternry.core.runtime import registry
from patternry.core.runtime.branches import Handle
from patternry.core.runtime.hooks import Hooks
from patternry.core.runtime.run import Run
from patternry.core.runtime.scope import SCOPE, current_scope
from patternry.core.runtime.toolsets import as_offered, open_tools
from patternry.core.types.agent_spec import MAX_NESTING, RUNTIME_PROMPTS, AgentSpec
from patternry.core.types.conversation import Conversation
from patternry.core.types.hooks import RunInfo
from patternry.core.types.limits import NO_LIMITS
from patternry.core.types.messages import Message, Task
from patternry.core.types.model import Model
from patternry.core.types.tool import Tool, ToolLike

AS_TOOL = "as a tool"
ASIDE = (AS_TOOL, "judge", "critic", "evaluator", "scorer", "reflector", "router", "classifier", "selector", "memory")
"""Roles that cannot carry out a message that is sent to the run."""


class Frame:
    def __init__(
        self,
        run: Run,
        agent: AgentSpec,
        task: Task,
        budget: BudgetNode,
        *,
        key: str = "",
        parent: Frame | None = None,
        model: Model | str | None = None,
        lent: ToolLike = (),
        quiet: bool = False,
        role: str | None = None,
        final: bool = True,
    ) -> None:
        self.run, self.journal, self.agent, self.label = run, run.journal, agent, agent.label
        self.own_hooks = agent.hooks if parent else run.hooks.all
        self.hooks: Hooks = parent.hooks.plus(agent.hooks) if parent else run.hooks
        self.guards_answer = "after_run" in self.hooks.points and "after_run" in Hooks(self.own_hooks).points
        self.task = self.hooks.scrub(task)
        self.hears: bool = parent is None or (parent.hears and role not in ASIDE and _holds(task, parent.task))
        """Whether messages to the run are for it: it is the top agent, or was handed that one's whole task."""
        self.budget, self.key, self.parent, self.quiet = budget, key, parent, quiet
        self.is_final: bool = final and agent.output is None and not _wraps_a_pattern(agent)
        """Whether what its pattern calls final is the run's answer. A type may have that restated."""
        self.transcript: Sequence[Message] | None = None
        self.smallest_window: int | None = None
        self.draft: str | None = None
        self.evidence: str | None = None
        """The draft, where that is only a tool's output."""
        self.state: dict[str, Any] = {}
        self.carried: dict[str, Any] | None = None
        self.signatures: dict[str, dict[str, Any]] = {}
        """The arguments of each tool that the agent has had, by which a call is known even when none is on offer."""
        self.is_task_shown, self.are_instructions_shown = False, not str(agent.instructions).strip()
        self.spawned: list[Handle[Any]] = []
        self.pattern = run.pin(
            "pattern",
            type(agent).__qualname__,
            lambda: {"version": agent.version, "prompts": {**agent.default_prompts}},
        )
        self._model = model
        self._lent = (getattr(agent, "tools", ()), lent) if agent.lends_tools else lent
        self._toolsets: Counter[str] = Counter()
        self._latest_text = ""
        self._latest_rank: tuple[bool, list[int]] = (False, [])

    def child(
        self,
        agent: AgentSpec,
        task: Task,
        *,
        role: str | None,
        model: Model | str | None,
        tools: ToolLike | None,
        quiet: bool,
        final: bool = False,
    ) -> Frame:
        """The frame of an agent that runs as the current scope's next step."""
        if self.budget.depth >= MAX_NESTING:
            raise ConfigError(f"Agents are nested more than {MAX_NESTING} deep. Does one run itself without end?")
        key, journal = current_scope().next_key(), self.journal
        return Frame(
            self.run,
            agent,
            task,
            BudgetNode(agent.limits or NO_LIMITS, self.budget, journal.clock, journal.past.charges.get(key, ())),
            key=key,
            parent=self,
            model=model or agent.model or self._model_for(role),
            lent=self._lent if tools is None else tools,
            quiet=quiet or self.quiet,
            role=role,
            final=final and self.is_final,
        )

    @property
    def root(self) -> Frame:
        return self.parent.root if self.parent else self

    @property
    def path(self) -> str:
        return f"{self.parent.path}/{self.label}" if self.parent else self.label

    @property
    def is_built_in(self) -> bool:
        """Then its steps follow from its settings and the recorded replies alone."""
        solve = getattr(type(self.agent), "solve", None)
        return str(getattr(solve, "__module__", "")).startswith(("patternry.", "agent_patterns."))

    def using(self, model: Model | str | None) -> Frame:
        other = copy(self)
        other._model = model
        return other

    @property
    def info(self) -> RunInfo:
        run = self.run
        return RunInfo(deps=run.deps, run_id=run.id, session=run.session, user=run.user, agent=self.label)

    @property
    def workspace(self) -> Path:
        run, frame = self.run, self
        while not getattr(frame.agent, "workspace", None) and frame.parent:
            frame = frame.parent
        folder = registry.make_workspace(run.workspace or getattr(frame.agent, "workspace", None), run.id, run.folder)
        run.used_workspace = str(folder)
        return folder

    def model(self, role: str | None = None) -> Model:
        is_for_all = self.journal.past.has_one_model
        return self.run.model(self.root.agent.model if is_for_all else self._model_for(role))

    def _model_for(self, role: str | None) -> Model | str | None:
        return self.agent.models.get(role, self._model) if role else self._model

    def traits(self, role: str | None) -> Mapping[str, Any]:
        """What a pattern may choose its path by. Unlike the model's own attributes, they are the same in a replay."""
        return self.run.pin("traits", f"{self.key}/{role or ''}", lambda: _traits_of(self.model(role)))

    def met_window(self, tokens: int) -> None:
        self.smallest_window = min(tokens, self.smallest_window or tokens)
        if self.parent:
            self.parent.met_window(tokens)

    def is_small(self, role: str | None) -> bool:
        traits = self.traits(role)
        return bool(traits.get("small", not traits["native_tools"]))

    def prompt(self, step: str, /, **values: object) -> str:
        if step in self.agent.prompts:
            return render(self.agent.prompts[step], values)
        if step in self.agent.default_prompts:
            return render(self.pattern["prompts"].get(step, self.agent.default_prompts[step]), values)
        if step not in RUNTIME_PROMPTS:
            raise ConfigError(unknown_name("prompt step", step, self.agent.default_prompts))
        return render(self.run.pin("prompt", step, lambda: {"text": RUNTIME_PROMPTS[step]})["text"], values)

    def show(self, texts: Sequence[str]) -> None:
        """Note whose task and whose instructions, of this agent and those above it, a model or person now sees."""
        frame: Frame | None = self
        while frame:
            frame.is_task_shown = frame.is_task_shown or any(frame.task.text in text for text in texts)
            if not frame.are_instructions_shown:
                instructions = frame.hooks.scrub(clean(str(frame.agent.instructions))).strip()
                frame.are_instructions_shown = any(instructions in text for text in texts)
            frame = frame.parent

    def conversation(self, prompt: str | Task | Sequence[Message], system: str = "") -> Conversation:
        conversation = self._opened(prompt, system)
        self.show([message.text for message in conversation.messages])
        return conversation

    def _opened(self, prompt: str | Task | Sequence[Message], system: str) -> Conversation:
        text = "\n\n".join(filter(None, (self.agent.instructions, system)))
        opening = [Message(role="system", text=self.hooks.scrub(clean(text)))] if text else []
        if isinstance(prompt, str | Task):
            *history, request = (self.task.with_text(prompt) if isinstance(prompt, str) else prompt).messages
            own = ("", self.label)
            heard = [turn.labelled if turn.name not in own and turn.role != "tool" else turn for turn in history]
            return Conversation([*opening, *heard, request], pinned=[request])
        if not prompt:
            raise ConfigError("There is nothing to ask: the list of messages is empty.")
        return Conversation([*([] if prompt[0].role == "system" else opening), *prompt], pinned=prompt[-1:])

    async def tools(self, own: ToolLike) -> dict[str, Tool]:
        scope = SCOPE.get()  # branches get here in any order, so each counts its own
        key = scope.key if scope and not self.journal.past.first_edition else self.key
        self._toolsets[key] += 1
        place = f"{key}/{self._toolsets[key]}"
        tools = await open_tools(self.run, own, place)
        lent = await open_tools(self.run, self._lent, f"{place}/lent")
        tools |= {name: tool for name, tool in lent.items() if name not in tools}
        tools = as_offered(tools, first_edition=bool(self.journal.past.first_edition))
        for capped, likely in self.budget.misspelt_tools(tools):
            self.warn(f"Limits.per_tool caps {capped!r}, which {self.label} lacks. Did you mean {likely!r}?")
        for name, tool in tools.items() if self.journal.past.first_edition else ():  # prompts hold their schemas
            if isinstance(tool.validator, Arguments) and tool.parameters == tool.validator.schema():
                tools[name] = replace(tool, parameters=tool.validator.schema(bounds=False))
        self.signatures |= {name: tool.parameters for name, tool in tools.items()}
        return tools

    def offer(self, text: str, *, closing: bool = False) -> None:
        """Where a pattern sets no draft, the last answer-like text stands in: last in the tree, not in time."""
        rank = (closing, scope.place if (scope := SCOPE.get()) else [])
        if text and rank >= self._latest_rank:
            self._latest_text, self._latest_rank = text, rank

    @property
    def best_text(self) -> str:
        return self._latest_text if self.draft is None else self.draft

    def pause(self) -> None:
        """A tool's output may stand in for an answer that will never come, but not for one that is waited for."""
        if self.draft == self.evidence:
            self.draft = None

    def withhold(self) -> None:
        """Give out no answer and no draft: a hook has not passed them."""
        self.draft, self.transcript = "", None
        self.state.clear()

    def retraces_first_edition(self, *, skip: int = 0) -> bool:
        """Whether the first edition went on from here, by more than `skip` steps, or ended this agent."""
        if not (past := self.journal.past).first_edition:
            return False
        scope = current_scope()
        return past.inherited_steps.get(scope.key, 0) > scope.taken + skip or bool(past.inherited_ending(self.key))

    def warn(self, text: str, *, topic: str | None = None) -> None:
        self.run.tell("warning", self.key, self.label, self.hooks.scrub(text), topic=topic)


def _holds(task: Task, whole: Task) -> bool:
    """A second try quotes the task, and a team's member has it in the transcript."""
    return whole.text in task.text or any(turn.text == whole.text for turn in task.history)


def _wraps_a_pattern(agent: AgentSpec) -> bool:
    """Such a subclass may change what `super().solve` returns. `Agent`'s own `solve` is the second."""
    return sum("solve" in vars(kind) for kind in type(agent).__mro__) > 2


def _traits_of(model: Model) -> dict[str, Any]:
    traits = {"native_tools": model.native_tools, "window": model.window}
    return traits | {"small": model.is_small} if model.is_small == model.native_tools else traits
