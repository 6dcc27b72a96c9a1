"""The official openai client, against /v1."""

import base64
import json
from contextlib import contextmanager
from http.client import HTTPConnection

import openai
import pytest

from patternry import Direct, Limits, Message, ModelError, ReAct, tool
from patternry.testing import ScriptedModel, call
from tests.web.rig import TOKEN, Gate, site, until

QUESTION = [{"role": "user", "content": "Six sevens?"}]


@contextmanager
def chat(folder, **settings):
    with site(folder, **settings) as client, openai.OpenAI(base_url=f"{client.url}/v1", api_key=TOKEN) as official:
        yield official, client


def calculating(request):
    if request.messages[-1].role == "tool":
        return f"It is {request.messages[-1].text}.\n\n  Really. é"
    return Message(role="assistant", text="Let me see.", calls=(call("calculator", expression="6 * 7"),))


def answer(official, model, stream):
    """The text and why it ended."""
    reply = official.chat.completions.create(model=model, messages=QUESTION, stream=stream)
    if not stream:
        return reply.choices[0].message.content, reply.choices[0].finish_reason
    choices = [chunk.choices[0] for chunk in reply]
    return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason


def test_a_saved_agent_is_a_model_streamed_and_not(tmp_path):
    with chat(tmp_path, models={"m": ScriptedModel(calculating)}) as (official, client):
        assert "assistant" in [model.id for model in official.models.list()]
        assert official.models.retrieve("assistant").id == "assistant"
        whole = official.chat.completions.create(model="assistant", messages=QUESTION, temperature=0.2)
        with official.chat.completions.stream(
            model="assistant", messages=QUESTION, stream_options={"include_usage": True}
        ) as stream:
            streamed = stream.get_final_completion()
        run = client.run(whole.patternry["run_id"])
    for reply in (whole, streamed):
        assert reply.choices[0].message.content == "It is 42.\n\n  Really. é"
        assert reply.usage.total_tokens == run["usage"]["input_tokens"] + run["usage"]["output_tokens"] > 0


def test_history_and_images_reach_the_agent(tmp_path):
    model, url = ScriptedModel(["A dot."]), "data:image/gif;base64," + base64.b64encode(b"GIF89a").decode()
    parts = [{"type": "text", "text": "And this?"}, {"type": "image_url", "image_url": {"url": url}}]
    earlier = [{"role": "developer", "content": "Be brief."}, *QUESTION, {"role": "assistant", "content": "42"}]
    with chat(tmp_path, agents={"eye": Direct(model=model)}) as (official, _):
        official.chat.completions.create(model="eye", messages=[*earlier, {"role": "user", "content": parts}])
    sent = model.requests[0].messages
    assert [message.text for message in sent] == ["Be brief.", "Six sevens?", "42", "And this?"]
    assert sent[-1].images[0].url == url


def test_direct_streams_while_its_model_still_writes(tmp_path):
    gate = Gate()

    class Halting(ScriptedModel):
        async def complete(self, request, on_text=None):
            await on_text("First ")
            await gate.hold()
            await on_text("second.")
            return await super().complete(request)

    with chat(tmp_path, agents={"slow": Direct(model=Halting(["First second."]))}) as (official, _):
        stream = official.chat.completions.create(model="slow", messages=QUESTION, stream=True)
        pieces = filter(None, (chunk.choices[0].delta.content for chunk in stream))
        assert next(pieces) == "First "
        gate.open()
        assert list(pieces) == ["second."]


@pytest.mark.parametrize("stream", [False, True])
def test_each_way_of_stopping_short(tmp_path, stream):
    @tool(approval=True)
    def pay() -> str:
        """Pay."""

    failing = ScriptedModel([ModelError("The key is wrong.")])
    agents = {
        "failing": Direct(model=failing),
        "limited": Direct(model=failing, limits=Limits(model_calls=0)),
        "asking": ReAct([pay], model=ScriptedModel([call("pay")])),
    }
    with chat(tmp_path, agents=agents) as (official, client):
        with pytest.raises(openai.APIError, match="The key is wrong"):
            answer(official, "failing", stream)
        assert answer(official, "limited", stream)[1] == "length"
        text, _ = answer(official, "asking", stream)
        assert client.ok("GET", "/api/inbox")[0]["run_id"] in text
        with pytest.raises(openai.NotFoundError, match="Did you mean 'asking'"):
            answer(official, "askin", stream)
        with pytest.raises(openai.AuthenticationError):
            answer(official.with_options(api_key="wrong"), "asking", stream)
    assert len(failing.requests) == 1


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_cancels_the_run(tmp_path, stream):
    gate = Gate()
    with site(tmp_path, agents={"slow": Direct(model=ScriptedModel(lambda request: gate.hold()))}) as client:
        connection = HTTPConnection(client.url.removeprefix("http://"))
        headers = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}
        body = json.dumps({"model": "slow", "messages": QUESTION, "stream": stream})
        connection.request("POST", "/v1/chat/completions", body, headers)
        gate.wait()
        connection.close()
        assert until(lambda: client.ok("GET", "/api/runs", params={"status": "cancelled"}))
