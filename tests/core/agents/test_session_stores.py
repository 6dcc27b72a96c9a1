import subprocess
import sys

import pytest

from patternry import Budget, Direct, Limits, MemoryStore, ReAct, Store, StoreError, replay, send, tool
from patternry.testing import ScriptedModel, call
from tests.core.agents.crowd import assert_whole_turns_in_one_order
from tests.support import ROOT


def test_eight_processes_with_kills_leave_whole_turns_in_one_order(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.core.agents.crowd", tmp_path / "runs.db"], cwd=ROOT, check=True)
    assert_whole_turns_in_one_order(tmp_path / "runs.db")


class RunsOnly(Store):
    """All that the first release asked of a store."""

    def __init__(self):
        self.inner = MemoryStore()

    async def claim(self, run_id):
        return await self.inner.claim(run_id)

    async def read(self, run_id, *, start=0):
        return await self.inner.read(run_id, start=start)

    async def summary(self, run_id):
        return await self.inner.summary(run_id)

    async def runs(self, *, status=None, search=None, before=None, limit=50):
        return await self.inner.runs(status=status, search=search, before=before, limit=limit)

    async def delete(self, run_id):
        await self.inner.delete(run_id)


def test_a_store_without_entries_still_serves_runs():
    store, pay = RunsOnly(), tool(lambda: "Paid.", name="pay", approval=True)
    agent = ReAct([pay], model=ScriptedModel([call("pay"), "It is paid."]))
    [request] = agent.run("Pay", store=store, run_id="run").pending
    with pytest.raises(StoreError, match="RunsOnly keeps only runs"):
        send("run", "Hurry", store=store)
    assert agent.resume("run", store=store, decisions={request.id: True}).text == "It is paid."
    assert replay(agent, "run", store=store).text == "It is paid."


@pytest.mark.parametrize("options", [{"session": "s"}, {"budget": Budget("acme", Limits(model_calls=5))}])
def test_it_refuses_what_needs_entries_before_anything_is_spent(options):
    model = ScriptedModel(["Hello."])
    with pytest.raises(StoreError, match="RunsOnly keeps only runs"):
        Direct(model=model).run("Hello", store=RunsOnly(), **options)
    assert not model.requests
