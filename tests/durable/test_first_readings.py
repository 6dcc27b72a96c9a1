import shutil

import pytest

from patternry import replay
from patternry.testing import ScriptedModel
from tests.durable.first_readings.record import LEAKED, STORE, agents, command


@pytest.fixture
def store(tmp_path):
    return shutil.copy(STORE, tmp_path)


@pytest.mark.parametrize(("name", "text"), {"leak": LEAKED, "label": "9", "plan": "Done.", "stop-word": "43"}.items())
def test_a_finished_run_replays_as_it_was_read(name, text, store):
    result = replay(agents(lambda _: ScriptedModel([]))[name], name, store=store)
    assert (result.status, result.text) == ("done", text)


def test_a_waiting_run_reads_in_the_new_way_from_its_next_reply(store):
    agent = agents(lambda _: ScriptedModel([command("Finish", response="Done.")]))["waiting"]
    result = agent.resume("waiting", store=store, approve=lambda _: True)
    assert [step["observation"] == "Noted x" for step in result.state["steps"]] == [False, True]
    assert (result.status, result.text) == ("done", "Done.")
