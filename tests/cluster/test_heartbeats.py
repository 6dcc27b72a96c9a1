import asyncio

from patternry import ReAct
from patternry.cluster import Cluster
from patternry.testing import ScriptedModel, call
from tests.cluster.test_cluster import workflow_of, working


async def test_a_long_takeover_time_spares_heartbeats_and_a_cancel_is_still_heard(url, temporal):
    began, dropped = asyncio.Event(), asyncio.Event()

    async def hang() -> str:
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            dropped.set()

    cluster = Cluster(url, temporal.address, takeover_seconds=3600)
    agent = ReAct([hang], model=ScriptedModel([call("hang")]))
    async with working(cluster, agent, drain_seconds=0), asyncio.timeout(90):
        run_id = await cluster.asubmit(agent, "Go")
        await began.wait()
        await asyncio.sleep(2.5)
        described = await (await workflow_of(cluster, temporal, run_id)).describe()
        [stretch] = described.raw_description.pending_activities
        assert not stretch.HasField("last_heartbeat_time")
        await cluster.acancel(run_id)
        await dropped.wait()
