"""What every registered pattern has to do with a task's files."""

import base64
import json

import pytest

from patternry import MemoryStore, Redact, StoreError, Task, areplay
from patternry.patterns import BUILT_IN
from patternry.testing import ScriptedModel
from tests.patterns.harness import Case, DyingStore
from tests.tools.helpers import pdf

LOG = pdf("Petrel is moored at berth 4111")
IN_BASE64 = base64.b64encode(LOG).decode()


@pytest.fixture(params=BUILT_IN)
def case(request):
    return Case(request.param)


def reader(case):
    """It takes PDF, so the cases' scripts find their prompts as they expect them."""
    model = ScriptedModel(case.respond)
    model.reads_pdf = True
    return case.build(model=model)


async def stored(store, run_id):
    return json.dumps([record.data for record in await store.read(run_id)])


async def test_a_file_outlasts_a_crash_reaches_the_model_is_stored_once_and_replays(case, tmp_path):
    (path := tmp_path / "log.pdf").write_bytes(LOG)
    store, agent = DyingStore(1), reader(case)
    with pytest.raises(StoreError):
        await case.run(reader(case), Task(case.task, files=[path]), store=store, run_id="r")
    store.revive()
    path.unlink()
    result = await agent.aresume("r", store=store, approve=case.approve)
    assert case.is_solved(result)
    sent = [[file.pdf for message in request.messages for file in message.files] for request in agent.model.requests]
    assert not sent or max(sent, key=len) == [IN_BASE64]
    assert (await stored(store, "r")).count(IN_BASE64) == 1
    assert (await areplay(case.build(model=ScriptedModel([])), "r", store=store)).text == result.text


async def test_redact_reaches_into_a_file_and_holds_back_its_bytes(case):
    agent, store = reader(case), MemoryStore()
    task = Task(case.task, files=[("log.pdf", LOG)])
    result = await case.run(agent, task, store=store, hooks=[Redact(r"berth \d+")])
    seen = repr(agent.model.prompts) + await stored(store, result.run_id)
    assert "moored at [redacted]" in seen and "berth 4111" not in seen and IN_BASE64 not in seen
    assert not any(message.files for request in agent.model.requests for message in request.messages)
