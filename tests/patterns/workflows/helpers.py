import asyncio

from patternry import Direct
from patternry.testing import ScriptedModel


def says(*replies, **fields):
    """An agent that gives `replies` in order."""
    return Direct(model=ScriptedModel(replies), **fields)


def silent():
    """A model that fails the test if it is called."""
    return ScriptedModel([])


def meeting(count):
    """A model's reply that comes only once `count` such calls are under way together."""
    barrier = asyncio.Barrier(count)

    def reply(value):
        async def respond(request):
            await asyncio.wait_for(barrier.wait(), 60)
            return value

        return respond

    return reply


def watch(agent, task, **options):
    """The result, and the texts of the run's events by kind."""
    events = list(agent.stream(task, **options))
    kinds = {"text", "aside", "warning"}
    return events[-1].result, {kind: [event.text for event in events if event.kind == kind] for kind in kinds}
