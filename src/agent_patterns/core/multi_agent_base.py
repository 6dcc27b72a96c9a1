"""An agent that keeps other agents, by role."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from agent_patterns.core.base_agent import BaseAgent, LLMConfigs


class MultiAgentBase(BaseAgent):
    def __init__(self, sub_agents: dict[str, BaseAgent], llm_configs: LLMConfigs, **kwargs: Any) -> None:
        self.sub_agents = sub_agents
        super().__init__(llm_configs, **kwargs)

    @abstractmethod
    def coordinate(self, task: Any) -> Any: ...

    def add_agent(self, role: str, agent: BaseAgent) -> None:
        self.sub_agents[role] = agent

    def remove_agent(self, role: str) -> None:
        self.get_agent(role)
        del self.sub_agents[role]

    def get_agent(self, role: str) -> BaseAgent:
        if role not in self.sub_agents:
            raise KeyError(f"Agent role '{role}' not found. There are: {', '.join(self.sub_agents) or 'none'}.")
        return self.sub_agents[role]

    def list_agents(self) -> list[str]:
        return list(self.sub_agents)
