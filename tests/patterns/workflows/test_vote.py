import asyncio
import itertools
import json
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import pytest

from patternry import ConfigError, Direct, Limits, MemoryStore, ModelError, Vote
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import meeting
from tests.support import shared_data


def voting(replies, **fields):
    return Vote(Direct(), len(replies), model=ScriptedModel(replies), **fields)


def test_equal_answers_are_grouped_and_the_agreement_is_reported():
    replies = ["Answer: 7", "So the answer is $1,200.00.", "**Answer:** 1200", "\\boxed{1200}"]
    result = voting(replies, early_stop=False).run("How much?")
    assert result.text == replies[1]
    assert result.state["votes"] == [
        {"answer": "1200", "votes": 3, "samples": [2, 3, 4]},
        {"answer": "7", "votes": 1, "samples": [1]},
    ]
    assert (result.state["agreement"], result.state["tie"]) == (0.75, False)


@pytest.mark.parametrize("normalise", ["answer", "number"])
def test_fractions_and_formulas_are_not_taken_for_their_first_digits(normalise):
    replies = [
        "1/3",
        "1/2",
        "\\boxed{\\frac{1}{2}}",
        "Answer: .5",
        "1 1/2",
        "2\\sqrt{2}",
        "2\\sqrt{3}",
        "2 million",
        "2",
    ]
    result = voting(replies, normalise=normalise, early_stop=False).run("How much?")
    assert (result.text, [group["votes"] for group in result.state["votes"]]) == ("1/2", [3, 1, 1, 1, 1, 1, 1])


def test_under_a_limit_a_huge_vote_starts_few_samples():
    store = MemoryStore()
    result = Vote(samples=30_000, model=ScriptedModel(lambda _: "7")).run(
        "?", limits=Limits(model_calls=3), store=store
    )
    assert (result.status, result.text, result.state["drawn"]) == ("limit", "7", 3)
    assert len(asyncio.run(store.read(result.run_id))) < 2000


def test_a_tie_goes_to_the_earlier_sample():
    result = voting(["b", "a", "a", "b"], early_stop=False).run("Which?")
    assert (result.text, result.state["tie"]) == ("b", True)


def test_it_stops_once_the_winner_cannot_change_and_draws_each_wave_together():
    reply = meeting(3)
    result = Vote(samples=5, model=ScriptedModel([reply("a")] * 3)).run("Which?")
    assert (result.text, result.state["drawn"], result.usage.model_calls) == ("a", 3, 3)


def plurality(answers):
    return Counter(answers).most_common(1)[0][0]  # of equal counts, the first met


@pytest.mark.parametrize("samples", [1, 2, 3, 4, 5])
async def test_an_early_stop_comes_at_the_first_safe_moment_and_never_changes_the_winner(samples):
    for answers in itertools.product("abc", repeat=samples):
        safe = next(
            drawn
            for drawn in range(1, samples + 1)
            if len({plurality(answers[:drawn] + rest) for rest in itertools.product("abcd", repeat=samples - drawn)})
            == 1
        )
        result = await voting(answers).arun("Which?")
        assert (result.text, result.usage.model_calls) == (plurality(answers), safe), answers


def test_a_failed_sample_has_no_vote():
    result = voting([ModelError("bad", status=400), "a", "a"], early_stop=False).run("Which?")
    assert (result.text, result.state["agreement"]) == ("a", 2 / 3)


def test_if_no_sample_holds_an_answer_there_is_no_winner():
    result = voting(["no idea", "none"], normalise="number").run("How many?")
    assert (result.status, result.text) == ("failed", "")


def test_a_function_can_normalise_typed_samples():
    @dataclass
    class Guess:
        why: str
        label: str

    model = ScriptedModel([{"why": why, "label": label} for why, label in ("1a", "2b", "3b")])
    agent = Vote(samples=3, normalise=lambda guess: guess.label, output=Guess, model=model)
    assert agent.run("Which?").output == Guess("2", "b")


def test_a_function_can_be_sampled():
    answers = iter("abb")
    assert Vote(lambda text: next(answers), 3).run("Which?").text == "b"


@pytest.mark.parametrize("fields", [{"samples": 0}, {"samples": "3"}, {"normalise": "numbers"}, {"agent": 3}])
def test_wrong_fields_are_refused(fields):
    with pytest.raises(ConfigError):
        Vote(**fields)


def final_answer(solution):
    """Read without any of the project's code. A solution that was cut off has no answer, and equals no other."""
    last = solution.strip().splitlines()[-1]
    if not last.startswith("A:"):
        return solution
    try:
        return Fraction(last[2:].replace(",", ""))
    except ValueError:
        return last


@pytest.mark.parametrize("early_stop", [True, False])
async def test_on_recorded_solutions_it_matches_an_independent_majority_count(early_stop):
    lines = shared_data("gsm8k/model_solutions.jsonl").read_text(encoding="utf-8").splitlines()
    by_count = by_vote = calls = 0
    for problem in map(json.loads, lines):
        recorded = [entry for entry in problem.values() if isinstance(entry, dict)]
        solutions = [entry["solution"] for entry in recorded]
        majority = plurality(map(final_answer, solutions))
        result = await voting(solutions, early_stop=early_stop).arun(problem["question"])
        assert final_answer(result.text) == majority, problem["question"]
        by_count += majority == final_answer(problem["ground_truth"])
        by_vote += recorded[solutions.index(result.text)]["is_correct"]
        calls += result.usage.model_calls
    print(f"{len(lines)} problems: Vote {by_vote} right, majority count {by_count}, {calls} samples")
    assert by_vote == by_count > 0
    assert (calls < 4 * len(lines)) == early_stop
