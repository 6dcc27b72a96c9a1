"""A custom model can put anything in a reply."""

from functools import reduce

import pytest

from patternry import Message, Model, ModelError, ReAct, Reply, ToolCall


class Odd(Model):
    def __init__(self, **first):
        self.replies = [Message(role="assistant", **first)]

    async def complete(self, request, on_text=None):
        echo = Message(role="assistant", text=request.messages[-1].text)
        return Reply(message=self.replies.pop() if self.replies else echo)


def note(value: str) -> str:
    """Note a value."""
    return "Noted"


def noting(value):
    return ReAct([note], model=Odd(calls=(ToolCall(name="note", arguments={"value": value}),)))


@pytest.mark.parametrize("depth", [0, 150, 975, 5000], ids="{} deep".format)
def test_arguments_that_cannot_be_stored_never_run_and_the_model_is_told(tmp_path, depth):
    value = reduce(lambda inner, _: [inner], range(depth), "x") if depth else "half a \ud83d"
    result = noting(value).run("Go", store=tmp_path / "runs.db")
    assert (result.status, result.usage.tool_calls, "nothing ran" in result.text) == ("done", 0, True)


def test_arguments_count_towards_the_size_of_a_reply():
    assert noting("x" * 1_000_000).run("Go").text == "Noted"
    with pytest.raises(ModelError, match="at most 4,000,000 characters"):
        noting("x" * 5_000_000).run("Go")


def test_a_broken_character_in_text_is_replaced(tmp_path):
    assert ReAct([note], model=Odd(text="a\ud83d")).run("Go", store=tmp_path / "runs.db").text == "a\ufffd"
