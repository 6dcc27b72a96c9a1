import itertools
import runpy

import pytest

from patternry import Direct, GroupChat, MemoryStore, replay
from patternry.core.steps.model_request import estimate_tokens
from patternry.core.types.model import ContextOverflow
from patternry.testing import ScriptedModel
from tests.support import ROOT

WINDOW = 2000


def chat(turns, *, says_window=True, **fields):
    numbers = itertools.count()

    def respond(request):
        if estimate_tokens(request) > WINDOW:
            return ContextOverflow("too long")
        if request.messages[-1].text.startswith("Summarise"):
            return "They counted."
        return f"This is message {next(numbers)}, and it is about as long as a line in a chat."

    model = ScriptedModel(respond, window=WINDOW if says_window else None)
    return GroupChat([Direct(name=name, model=model) for name in "abcde"], "round_robin", turns, **fields), model


@pytest.mark.parametrize("says_window", [True, False])
def test_old_turns_are_summarised_once_for_all_members(says_window):
    (team, model), store = chat(300, says_window=says_window), MemoryStore()
    result = team.run("Count together.", store=store)
    assert len(result.state["turns"]) == 300
    assert len(model.requests) < 330
    last = model.prompts[-1]
    assert last.startswith("Count together.\nSummary of the earlier conversation:\nThey counted.")
    assert "d: This is message 298," in last
    assert replay(team, result.run_id, store=store).text == result.text


def test_memory_bounds_what_members_are_sent():
    team, model = chat(100, memory=400)
    team.run("Count together.")
    assert max(map(estimate_tokens, model.requests)) < 500


def test_storage_grows_in_line_with_the_turns():
    """One-word messages are the worst case: the most of them fit the window."""
    measure = runpy.run_path(str(ROOT / "benchmarks" / "long_chat.py"))["measure"]
    short, long = (measure(turns, "round_robin", 1)[1] for turns in (200, 2000))
    assert long <= 12 * short


def test_a_long_chat_of_functions_needs_no_model():
    result = GroupChat([lambda text: int(text) + 1], max_turns=100, memory=200).run("0")
    assert (result.text, result.usage.model_calls) == ("100", 0)
