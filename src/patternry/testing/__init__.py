"""For testing agents without a real model."""

from patternry.testing.entries_contract import EntriesContract
from patternry.testing.provider import FakeProvider
from patternry.testing.provider_server import HttpReply
from patternry.testing.recorded import assert_replays
from patternry.testing.scripted import ScriptedModel, ScriptError, call
from patternry.testing.store_contract import StoreContract

__all__ = [
    "EntriesContract",
    "FakeProvider",
    "HttpReply",
    "ScriptError",
    "ScriptedModel",
    "StoreContract",
    "assert_replays",
    "call",
]
