"""The fake provider that users test with."""

import os
import subprocess
import sys

import openai
import pytest

from patternry import Direct, Message, ModelError, ReAct, Request, ToolCall
from patternry.testing import FakeProvider, HttpReply, ScriptError, call
from tests.models import sdks


@pytest.mark.parametrize("stream", [False, True])
def test_the_official_sdk_reads_its_replies(stream):
    said = Message(role="assistant", text="Let me add.", calls=(ToolCall(id="c", name="add", arguments={"a": 1}),))
    with FakeProvider([said, HttpReply.error(429)]) as provider:
        read = sdks.reader("chat", provider.url)
        text, calls, usage = read(stream)
        with pytest.raises(openai.RateLimitError):
            read(stream)
    assert (text, calls) == ("Let me add.", [("c", "add", {"a": 1})])
    assert usage[:2] == (provider.usage.input_tokens, provider.usage.output_tokens)


def test_it_plays_a_script_with_faults_and_keeps_the_requests(run):
    script = [HttpReply.error(503), call("calculator", expression="6 * 7"), lambda request: request.messages[-1].text]
    with FakeProvider(script) as provider:
        assert run(ReAct(["calculator"], model=provider.model()), "6 times 7?").text == "42"
    assert [len(request.messages) for request in provider.requests] == [1, 1, 3]


def test_it_serves_another_process():
    with FakeProvider(["From afar"]) as provider:
        code = "from patternry import Direct; print(Direct(model='openai:fake').run('Hello').text)"
        environment = os.environ | {"OPENAI_BASE_URL": provider.url}
        assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "From afar\n"


def test_unused_and_missing_replies_are_errors():
    with pytest.raises(ScriptError, match="never asked for"), FakeProvider(["One", "Two"]) as provider:
        Direct(model=provider.model()).run("Hello")
    with pytest.raises(ScriptError, match="no reply for request 1"), FakeProvider([]) as provider:
        Direct(model=provider.model()).run("Hello")


ASKED = Message(role="assistant", calls=(ToolCall(id="c", name="add"),))
RESULT = Message(role="tool", text="3", call_id="c")
TASK = Message(role="user", text="Add")


@pytest.mark.parametrize(
    "messages", [[TASK, ASKED], [TASK, RESULT], [TASK, ASKED, TASK, RESULT], [TASK, ASKED, RESULT, RESULT]]
)
async def test_it_refuses_a_call_or_a_result_without_its_partner(messages):
    with FakeProvider([]) as provider, pytest.raises(ModelError, match=r"400.*(has no result|answers no call)"):
        await provider.model().complete(Request(messages=messages))
