"""Models by role, prompts by step, and the three hooks."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from agent_patterns._bridge.llms import LLM, model_of
from agent_patterns._bridge.prompts import Overrides, read_halves
from patternry import ConfigError

LLMConfigs = Mapping[str, Any]


class BaseAgent(ABC):
    """A subclass writes `build_graph` and `run`, with the help of `_get_llm` and `_load_prompt`."""

    _default_prompts: ClassVar[Mapping[str, tuple[str, str]]] = {}
    """Each step's system and user text."""

    def __init__(
        self,
        llm_configs: LLMConfigs,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.llm_configs = llm_configs
        self.prompt_dir = os.path.abspath(prompt_dir)
        self.custom_instructions = custom_instructions
        self.prompt_overrides = prompt_overrides or {}
        self.graph: Any = None
        self._llm_cache: dict[str, Any] = {}
        self.build_graph()

    @abstractmethod
    def build_graph(self) -> None:
        """Called once, as the last act of `__init__`."""

    @abstractmethod
    def run(self, input_data: Any) -> Any: ...

    def stream(self, input_data: Any) -> Iterator[Any]:
        """Yields the result of `run`, once."""
        yield self.run(input_data)

    def on_start(self, input_data: Any) -> None:  # noqa: B027 - optional
        """Called before each run."""

    def on_finish(self, result: Any) -> None:  # noqa: B027 - optional
        """Called with each run's answer."""

    def on_error(self, error: Exception) -> None:  # noqa: B027 - optional
        """Called with the error that ends a run, which is then raised."""

    def _get_llm(self, role: str) -> Any:
        """Something whose `invoke(messages)` gives a reply with `content`."""
        if role not in self._llm_cache:
            if role not in self.llm_configs:
                given = ", ".join(self.llm_configs) or "none"
                raise ConfigError(f"No configuration found for role '{role}'. The roles in llm_configs: {given}.")
            self._llm_cache[role] = LLM(model_of(role, self.llm_configs[role]))
        return self._llm_cache[role]

    def _load_prompt(self, step_name: str) -> dict[str, str]:
        """Each half from `prompt_overrides`, else from the nearest class's files, else the default."""
        system, user = self._default_prompts.get(step_name, ("", ""))
        prompt = {"system": system, "user": user} | self._custom_prompt(step_name)
        prompt["user"] = prompt["user"] or user  # providers refuse an empty message
        if self.custom_instructions:
            prompt["system"] = f"{prompt['system']}\n\n## Custom Instructions\n\n{self.custom_instructions}".lstrip()
        return prompt

    def _custom_prompt(self, step_name: str) -> dict[str, str]:
        halves: dict[str, str] = {}
        for kind in reversed(type(self).__mro__):
            halves |= read_halves(os.path.join(self.prompt_dir, kind.__name__, step_name))
        return halves | dict(self.prompt_overrides.get(step_name, {}))
