"""A client that stops reading costs the server little memory, however long the answer."""

import json
import tracemalloc
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from patternry import Direct
from patternry.testing import ScriptedModel
from tests.web.rig import TOKEN, site

REPLY = ("x" * 999 + " ") * 3900
CHAT = {"model": "talker", "messages": [{"role": "user", "content": "Talk."}], "stream": True}
HEADERS = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json", "idempotency-key": "talk"}


@pytest.mark.parametrize("route", ["feed", "result", "chat"])
def test_clients_that_stop_reading_hold_no_copy_of_the_answer(tmp_path, route):
    agent = Direct(model=ScriptedModel(lambda request: REPLY))
    if route == "result":  # of a run that the server did not work on, there is only the last event
        agent.run("Talk.", run_id="talk", store=tmp_path / "runs.db")
    request = (
        ("POST", "/v1/chat/completions", json.dumps(CHAT)) if route == "chat" else ("GET", "/api/runs/talk/events")
    )
    with site(tmp_path, agents={"talker": agent}) as client, ExitStack() as stack:

        def respond():
            connection = stack.enter_context(closing(HTTPConnection(client.url.removeprefix("http://"))))
            connection.request(*request, headers=HEADERS)
            return stack.enter_context(connection.getresponse())

        if route == "feed":
            client.start("talker", run_id="talk")
        respond().read()
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        stalled = [respond() for _ in range(3)]
        whole = len(respond().read())
        assert tracemalloc.get_traced_memory()[0] < len(REPLY) < whole
        assert len(stalled[0].read()) == whole
