"""What the nine classes share."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from agent_patterns._bridge.llms import LLM, ForeignModel, Unconfigured
from agent_patterns._bridge.prompts import HALVES
from agent_patterns._bridge.script import Script
from agent_patterns.core.base_agent import BaseAgent
from patternry import Agent, ConfigError, Model, PatternryError, ReplyError, Result
from patternry.core.base.errors import unknown_name
from patternry.core.base.json_data import as_text


class NoGraph:
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no LangGraph here, so no graph.{name}. Use agent.run, .state or .native.")


class PatternAgent(BaseAgent):
    state: dict[str, Any]
    """The last run's state."""

    _roles: ClassVar[Mapping[str, Sequence[str]]]
    """For each native role, the roles of `llm_configs` that can fill it, best first. "" stands for all the rest."""
    _answers_unaccepted: ClassVar[bool] = False
    """Whether `run` returns the best answer even though its critic or evaluator never accepted one."""

    def __init__(self, *args: Any) -> None:
        self.state = {}
        super().__init__(*args)
        self._check_overrides()

    def build_graph(self) -> None:
        self.graph = NoGraph()

    @property
    def native(self) -> Agent:
        """The Patternry agent for this one's present settings. It takes limits and a store, and nests in any other."""
        models: dict[str, Model] = {}
        chosen = {role: self._pick(names) for role, names in self._role_choices().items()}
        for name in chosen.values():
            models[name] = models.get(name) or self._model(name)
        by_role = {role: models[name] for role, name in chosen.items()}
        return self._build(script=Script(self._load_prompt), model=by_role.pop(""), models=by_role)

    def run(self, input_data: Any) -> str:
        if self.graph is None:
            raise ConfigError("Graph has not been built. Call build_graph() first.")
        task = as_text(input_data)
        self.state = {}
        try:
            self.on_start(input_data)
            result = self.native.run(task)
            is_unaccepted = self._answers_unaccepted and result.status == "needs_human"
            if result.status not in ("done", "limit") and not is_unaccepted:
                error = ReplyError(result.reason)
                error.result = result
                raise error
            self.state = self._state(task, result, result.text, None)
            self.on_finish(result.text)
        except Exception as error:
            if isinstance(error, PatternryError) and error.result and not self.state:
                self.state = self._state(task, error.result, None, str(error))
            self.on_error(error)
            raise
        return result.text

    @abstractmethod
    def _build(self, **shared: Any) -> Agent: ...

    @abstractmethod
    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        """The native state under the documented keys."""

    def _role_choices(self) -> Mapping[str, Sequence[str]]:
        return self._roles

    def _pick(self, names: Sequence[str]) -> str:
        return next((name for name in names if name in self.llm_configs), names[0])

    def _model(self, role: str) -> Model:
        try:
            llm = self._get_llm(role)
        except (ValueError, KeyError) as error:
            return Unconfigured(error)
        return llm.model if isinstance(llm, LLM) else llm if isinstance(llm, Model) else ForeignModel(llm)

    def _check_overrides(self) -> None:
        for step, halves in self.prompt_overrides.items():
            if not isinstance(halves, Mapping) or not all(isinstance(text, str) for text in halves.values()):
                raise ConfigError(f'prompt_overrides["{step}"] is a dict with a "system" text, a "user" text or both.')
            problems = [unknown_name("prompt key", key, HALVES) for key in halves if key not in HALVES]
            if step not in self._default_prompts:
                problems = [unknown_name("step", step, self._default_prompts)]
            for problem in problems:
                warnings.warn(f"{type(self).__name__} ignores an override. {problem}", stacklevel=4)
