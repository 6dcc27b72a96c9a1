"""Agents as TOML files and back, and the names of patterns."""

from patternry.agentfile.catalog import pattern_class, pattern_names
from patternry.agentfile.files import dumps, from_data, load, save, to_data
from patternry.agentfile.policy import Policy
from patternry.agentfile.source import AgentSource

__all__ = ["AgentSource", "Policy", "dumps", "from_data", "load", "pattern_class", "pattern_names", "save", "to_data"]
