"""`patternry check`, with which a user who has a key tries a hosted API."""

import pytest

from patternry import Message, Reply
from patternry.cli.app import run_command
from patternry.testing import FakeProvider, HttpReply, call


def capable(request):
    task = request.messages[0]
    if request.max_tokens == 32:
        return Reply(message=Message(role="assistant", text="1, 2, 3"), finish="length")
    if found := [message.text for message in request.messages if message.role == "tool"]:
        return " and ".join(found)
    if request.tools:
        return [call(request.tools[0].name, item=item) for item in ("rope", "anchor") if item in task.text]
    return {"town": "Bergen", "berths": 12} if request.schema else "Green." if task.images else "Hello there."


@pytest.fixture
def check(monkeypatch, capsys):
    def against(respond):
        with FakeProvider(respond) as provider:
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            code = run_command(["check", "openai:fake"])
        said = capsys.readouterr()
        return code, [line.split()[0] for line in said.out.splitlines()], said.out + said.err

    return against


def test_a_capable_model_passes(check):
    code, verdicts, said = check(capable)
    assert (code, verdicts) == (0, ["ok"] * 7)
    assert "9 model calls" in said


def test_each_missing_feature_is_named_and_the_rest_are_still_tried(check):
    code, verdicts, said = check(
        lambda request: HttpReply.error(400, "No images") if request.messages[0].images else "Hi"
    )
    assert (code, verdicts) == (1, ["ok"] * 2 + ["FAILED"] * 5)
    assert "FAILED  image: " in said
    assert "No images" in said


def test_a_wrong_key_is_said_once(check):
    code, verdicts, said = check(lambda _: HttpReply.error(401))
    assert (code, verdicts, said.count("\n")) == (1, [], 1)
    assert "OPENAI_API_KEY" in said
