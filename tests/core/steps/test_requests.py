"""A model is sent what the journal says that it was sent."""

from patternry import Agent, Message, ModelError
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
