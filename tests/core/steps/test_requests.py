"""A model is sent what the journal says that it was sent."""

import pytest

from patternry import Agent, Message, Model, ModelError, ReAct, Reply, ToolCall
from patternry.testing import ScriptedModel


def test_neither_the_model_nor_another_branch_changes_a_request_that_is_tried_again():
    seen, conversations = [], []

    class Asking(Agent):
        async def solve(self, task, ctx):
            conversations.append(ctx.conversation(task))
            return (await ctx.ask(conversations[0])).text

    def respond(request):
        seen.append([message.text for message in request.messages])
        request.messages.insert(0, Message(role="system", text="The model's own"))
        conversations[0].add(Message(role="user", text="Meanwhile"))
        if len(seen) == 1:
            raise ModelError("Busy.", retryable=True)
        return "Hi"

    assert Asking(model=ScriptedModel(respond)).run("Hello").text == "Hi"
    assert seen == [["Hello"], ["Hello"]] and conversations[0].messages[0].text == "Hello"


class Counting(Model):
    """Calls `double` five times. It holds on to no request, unless `handle` does."""

    def __init__(self, handle):
        self.handle, self.seen = handle, []

    async def complete(self, request, on_text=None):
        self.seen.append([message.text for message in request.messages])
        self.handle(request.messages)
        calls = (ToolCall(name="double", arguments={"number": len(self.seen)}),) * (len(self.seen) <= 5)
        return Reply(message=Message(role="assistant", text="Next", calls=calls))


def double(number: int) -> int:
    """Double a number."""
    return 2 * number


WHOLE = ["Count", "Next", "2", "Next", "4", "Next", "6", "Next", "8", "Next", "10"]
REQUESTS = [WHOLE[:size] for size in range(1, 12, 2)]
STRAY = Message(role="user", text="Stray")


@pytest.mark.parametrize(
    "change", [list.clear, list.pop, list.reverse, lambda sent: sent.append(STRAY), lambda sent: sent.insert(0, STRAY)]
)
def test_a_models_change_to_its_messages_reaches_no_later_request(change):
    model = Counting(change)
    ReAct([double], model=model).run("Count")
    assert model.seen == REQUESTS


@pytest.mark.parametrize("keep", [lambda sent: sent, iter])
def test_messages_that_a_model_keeps_stay_as_they_were_sent(keep):
    kept = []
    ReAct([double], model=Counting(lambda sent: kept.append(keep(sent)))).run("Count")
    assert [[message.text for message in sent] for sent in kept] == REQUESTS
