"""Many runs that are begun in one turn of the event loop."""

import asyncio

from patternry import Direct
from patternry.testing import ScriptedModel


async def test_the_first_runs_of_a_burst_end_before_the_last_begin_and_all_keep_their_order():
    ended, begun = [], []

    def respond(request):
        begun.append((request.messages[-1].text, len(ended)))
        return "Done."

    async def run(number):
        ended.append(await agent.arun(str(number)))

    agent = Direct(model=ScriptedModel(respond))
    await asyncio.gather(*map(run, range(500)))
    assert [task for task, _ in begun] == [str(number) for number in range(500)]
    assert begun[-1][1] > 400


async def test_cancelling_runs_that_have_not_begun_strands_no_other():
    agent = Direct(model=(model := ScriptedModel(lambda request: request.messages[-1].text)))
    runs = [asyncio.create_task(agent.arun(str(number))) for number in range(200)]
    await asyncio.sleep(0)
    for cancelled in runs[50:150]:
        cancelled.cancel()
    results = await asyncio.gather(*runs[:50], *runs[150:], agent.arun("late"))
    assert [result.text for result in results] == [*map(str, range(50)), *map(str, range(150, 200)), "late"]
    assert len(model.requests) == 101
