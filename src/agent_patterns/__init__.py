"""The interface of the agent-patterns library, on Patternry's runtime. See docs/migrating.md."""

from agent_patterns.core import BaseAgent, MultiAgentBase
from patternry import __version__

__all__ = ["BaseAgent", "MultiAgentBase", "__version__"]
