"""Votes among different agents, and the stop by confidence."""

from math import comb

import pytest

from benchmarks.evals import confidence
from patternry import ConfigError, Direct, Limits, MemoryStore, ReAct, Vote, agentfile
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import says, silent
from tests.patterns.workflows.test_cascade import cut_short


def voting(replies, **fields):
    return Vote(Direct(), len(replies), model=ScriptedModel(replies), **fields)


@pytest.mark.parametrize(("replies", "winner"), [("abb", "b"), ("abc", "a"), ("abcdefg", "a"), ("abcdegg", "g")])
def test_each_agent_in_a_list_votes_once_and_a_tie_goes_to_the_earlier(replies, winner):
    result = Vote([says(reply) for reply in replies]).run("Which?")
    assert (result.text, result.usage.model_calls) == (winner, len(replies))


def test_an_agent_that_cannot_change_the_winner_is_not_asked():
    assert Vote([says("a"), lambda text: "A.", Direct(model=silent())]).run("Which?").state["drawn"] == 2


def test_a_winner_that_no_sample_finished_is_not_done():
    assert Vote([cut_short("Clay"), cut_short("Clay"), says("Sand")]).run("Which?").status == "limit"
    assert Vote([cut_short("Clay"), says("Clay"), says("Sand")]).run("Which?").status == "done"


def test_a_list_is_written_to_a_file_and_read_back(tmp_path):
    agent = Vote((Direct(model="openai:a"), ReAct(model="openai:b")), confidence=0.9)
    agentfile.save(agent, tmp_path / "agent.toml")
    assert agentfile.load(tmp_path / "agent.toml") == agent


def first_convincing(answers, level):
    """The paper's rule, one sample at a time and in whole numbers."""
    for drawn in range(1, len(answers) + 1):
        lead, second, *_ = [*sorted(map(answers[:drawn].count, set(answers[:drawn])), reverse=True), 0]
        if sum(comb(lead + second + 1, k) for k in range(lead + 1)) >= level * 2 ** (lead + second + 1):
            return drawn
    return len(answers)


@pytest.mark.parametrize("level", [0.75, 0.95, 0.999])
async def test_it_draws_just_what_the_papers_rule_draws(level):
    for answers in confidence.questions("0 to 1, four wrong answers", 8):
        result = await voting(answers[:40], confidence=level, early_stop=False).arun("Which?")
        assert result.usage.model_calls == first_convincing(answers[:40], level)


async def test_the_simulation_counts_as_a_real_vote_does():
    for answers in confidence.questions("0 to 1, one wrong answer", 8):
        result = await voting(answers, confidence=0.95).arun("Which?")
        assert (result.text, result.usage.model_calls) == confidence.vote(answers, 0.95)


def test_confidence_draws_far_fewer_and_is_nearly_as_accurate():
    world = "mostly easy, four wrong answers"
    (before, drawn), (after, fewer) = confidence.measure(world, 3000, None), confidence.measure(world, 3000, 0.95)
    assert fewer <= 0.6 * drawn
    assert after >= before - 0.005


def test_a_vote_by_confidence_resumes_in_the_middle_of_a_wave():
    store, agent = MemoryStore(), Vote(samples=40, confidence=0.95, model=ScriptedModel(lambda request: "7"))
    stopped = agent.run("Which?", store=store, limits=Limits(model_calls=2))
    result = agent.resume(stopped.run_id, store=store, limits=Limits(model_calls=99))
    assert (stopped.status, result.status, result.usage.model_calls) == ("limit", "done", 4)


@pytest.mark.parametrize(
    "fields",
    [{"agent": []}, {"agent": [7]}, {"agent": [Direct()], "samples": 9}, {"confidence": 95}, {"confidence": 0.5}],
)
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        Vote(**fields)
