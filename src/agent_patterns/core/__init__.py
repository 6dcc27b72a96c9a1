"""The classes to build an agent of your own on."""

from agent_patterns.core.base_agent import BaseAgent
from agent_patterns.core.multi_agent_base import MultiAgentBase

__all__ = ["BaseAgent", "MultiAgentBase"]
