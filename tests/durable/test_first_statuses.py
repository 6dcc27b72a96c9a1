import shutil

import pytest

from patternry import replay
from patternry.testing import ScriptedModel
from tests.durable.first_statuses.record import STORE, TASK, agents

PROMISE = '{"note":"I promise."}'
TEXTS = {
    **dict.fromkeys(("negated", "quoted", "hedged", "one-part"), "Done."),
    **dict.fromkeys(("unapproved", "lost", "restated", "rendered"), PROMISE),
    "unread": "Again.",
}


@pytest.fixture
def store(tmp_path):
    return shutil.copy(STORE, tmp_path)


def silent(name):
    return agents(lambda _: ScriptedModel([]))[name]


@pytest.mark.parametrize(("name", "text"), TEXTS.items())
def test_a_finished_run_replays_with_the_status_that_it_was_given(name, text, store):
    result = replay(silent(name), name, store=store)
    assert (result.status, result.text) == ("done", text)


def test_a_waiting_run_goes_on_from_the_verdict_as_it_was_read(store):
    result = silent("waiting").resume("waiting", store=store, approve=lambda _: "Agreed.")
    assert (result.status, result.text) == ("done", "Agreed.")


@pytest.mark.parametrize("name", ["unapproved", "lost", "restated"])
def test_the_same_run_today_is_not_done(name):
    assert agents(ScriptedModel)[name].run(TASK).status == ("limit" if name == "lost" else "needs_human")
