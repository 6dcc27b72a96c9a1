"""For testing agents without a real model."""

from patternry.testing.scripted import ScriptedModel, ScriptError, call

__all__ = ["ScriptError", "ScriptedModel", "call"]
