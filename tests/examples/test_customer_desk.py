import json

import pytest

from patternry.testing import FakeProvider, call
from tests.support import ROOT, patternry

DESK = ROOT / "examples" / "customer_desk" / "customer_desk.py"
QUESTION = "What do I get back for order 1041? My card is 4111 1111 1111 1111."


def respond(request):
    heard, last = "\n".join(message.text for message in request.messages), request.messages[-1]
    if last.role == "tool":
        return {"answer": last.text, "figures": {"refund": 44 if "paid" in last.text else 55}}
    if request.tools:
        return call(request.tools[0].name, order=1041)
    if "Which topics" in heard:
        return {"topics": ["returns"]}
    if "Check the answer" in heard:
        return {"reason": "It is.", "verdict": "PASS"}
    return "You get 44 euros." if "was blocked" in heard else "You get 55 euros."


@pytest.mark.parametrize(
    ("stronger", "status", "text"),
    [
        ({"STRONGER_MODEL": "openai:big"}, "done", "You get 44 euros.\n\nThe Spoke Shop"),
        ({}, "needs_human", "Sorry, I cannot answer that reliably. Please ask at the counter."),
    ],
)
def test_the_overruled_refund_never_reaches_the_customer(tmp_path, stronger, status, text):
    with FakeProvider(respond) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake", **stronger}
        done = patternry("run", QUESTION, "--agent", f"{DESK}:desk", "--json", cwd=tmp_path, env=env)
    result = json.loads(done.stdout)
    assert (result["status"], result["text"]) == (status, text)
    assert result["state"]["conflicts"] == [
        {"figure": "refund", "values": {"billing": 44, "returns": 55}, "settled": 44}
    ]
    assert "4111 1111" not in repr(provider.requests)
