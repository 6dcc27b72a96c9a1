"""For testing agents without a real model."""

from patternry.testing.provider import FakeProvider
from patternry.testing.provider_server import HttpReply
from patternry.testing.scripted import ScriptedModel, ScriptError, call

__all__ = ["FakeProvider", "HttpReply", "ScriptError", "ScriptedModel", "call"]
