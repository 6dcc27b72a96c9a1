"""A run that the first release recorded goes on with the values that it read then."""

import json

import msgspec
import pytest

from patternry import MemoryStore, Record, areplay
from patternry.testing import ScriptedModel
from tests.core.parsing.released_values.record import CASES, RUNS, Confirmed


@pytest.mark.parametrize("name", CASES)
async def test_it_replays_and_resumes_twice(name):
    recorded, store = json.loads(RUNS.read_text())[name], MemoryStore()
    async with await store.claim("run") as lease:
        await lease.append(msgspec.convert(recorded["records"], list[Record]))
    agent = Confirmed(CASES[name][0], model=ScriptedModel([]))

    result = await areplay(agent, "run", store=store)
    assert result.pending[0].question == recorded["question"]
    for _ in range(2):
        result = await agent.aresume("run", store=store, decisions={result.pending[0].id: "yes"})
    assert (result.status, f"Is {result.text} right?") == ("done", recorded["question"])
    assert (await areplay(agent, "run", store=store)).text == result.text
