"""Agents as TOML files and back."""

from patternry.agentfile.files import dumps, from_data, load, save, to_data
from patternry.agentfile.policy import Policy

__all__ = ["Policy", "dumps", "from_data", "load", "save", "to_data"]
