import pytest

from patternry import Agent, ConfigError, Direct, Limits, ModelError, Price, Vote
from patternry.evals import Judge, compare, tune
from patternry.testing import ScriptedModel
from tests.evals.helpers import doubles, number_in, solver


def refused(when, status=401):
    def respond(request):
        return ModelError("No key.", status=status) if when(n := number_in(request)) else str(2 * n)

    return Direct(model=ScriptedModel(respond, name="refused"))


@pytest.mark.parametrize(("margin", "winner"), [(None, "cheap"), (0, "best"), (0.01, "best"), (0.1, "cheap")])
def test_with_a_margin_the_cheaper_must_be_shown_to_be_within_it(margin, winner):
    report = compare(doubles(60), {"best": solver(price=9), "cheap": solver(bool, price=1)}, margin=margin)
    assert (report.recommended, "margin" in report.verdict) == (winner, margin is not None)


@pytest.mark.parametrize("race", [False, True])
def test_measurably_worse_can_be_within_the_margin(race):
    agents = {"best": solver(price=9), "cheap": solver(lambda n: n % 5, price=1)}
    winners = [compare(doubles(100), agents, race=race, margin=margin).recommended for margin in (None, 0.35)]
    assert winners == ["best", "cheap"]


@pytest.mark.parametrize("race", [False, True])
@pytest.mark.parametrize("start", [0, 20])
def test_a_refused_key_chooses_no_winner(tmp_path, start, race):
    agents = {"good": refused(lambda n: n >= start), "poor": solver(lambda n: n % 4)}
    report = compare(doubles(40), agents, folder=tmp_path, race=race)
    assert (report.status, report.recommended, (tmp_path / "winner.toml").exists()) == ("failed", None, False)
    assert (report["good"].correct, report["good"].failed) == (report["good"].runs, 0)
    assert ("failed at the provider" in report.verdict, "No key." in str(report)) == (True, True)
    assert compare(doubles(40), agents | {"good": refused(lambda n: False)}, folder=tmp_path).recommended == "good"


def test_a_rare_outage_is_left_out():
    report = compare(doubles(40), [refused(lambda n: n == 5, 503)])
    row = report["direct"]
    assert (report.status, row.accuracy, row.runs, row.outages) == ("done", 1, 39, 1)


def test_an_outage_that_a_pattern_absorbs_is_still_an_outage():
    row = compare(doubles(3), [Vote(refused(lambda n: n == 1))])["vote"]
    assert (row.accuracy, row.outages) == (1, 1)


def test_a_failure_of_the_agents_own_step_is_no_outage():
    class Buggy(Agent):
        async def solve(self, task, ctx):
            return await ctx.step(lambda: 1 / 0)

    row = compare(doubles(1), [Buggy(model=ScriptedModel([]))])["buggy"]
    assert (row.failed, row.outages) == (1, 0)


def test_a_judges_outage_is_no_wrong_answer_and_costs_no_run(tmp_path):
    def judged(reply):
        return compare(doubles(3), [solver()], scorer=Judge(ScriptedModel(lambda _: reply)), folder=tmp_path)

    down = judged(ModelError("No key.", status=401))
    assert (down.status, down["direct"].runs, down["direct"].outages) == ("failed", 0, 3)
    again = judged("right")
    assert (again.reused, again["direct"].correct) == (3, 3)


def test_an_outage_does_not_make_a_prompt_look_better():
    def respond(request):
        is_original = request.messages[0].role == "user"
        return ModelError("Down.", status=503) if is_original and number_in(request) % 2 else "-1"

    tuning = tune(doubles(20), Direct(model=ScriptedModel(respond)), optimizer=ScriptedModel([]))
    assert (tuning.status, tuning.attempts, "failed at the provider" in tuning.notes[0]) == ("failed", [], True)


def test_a_comparison_that_stopped_early_says_so_in_its_verdict():
    report = compare(doubles(60), {"a": solver(), "b": solver(name="b")}, limits=Limits(model_calls=8))
    assert report.verdict.startswith("Provisional: stopped early, after 8 of 120 runs. Use ")


def test_an_unpriced_model_is_named_and_a_price_needs_no_new_run(tmp_path):
    agents = {"known": solver(price=5, name="known"), "new": solver(name="new")}
    report = compare(doubles(4), agents, folder=tmp_path)
    assert (report.cost_unit, "for new. Give one with --price" in " ".join(report.notes)) == ("tokens", True)
    for rate, winner in ((1, "new"), (9, "known")):
        report = compare(doubles(4), agents, folder=tmp_path, price={"new": (rate, rate)})
        assert (report.cost_unit, report.recommended, report.spent.model_calls) == ("usd", winner, 0)
        assert report["new"].usd == pytest.approx(report["new"].tokens * rate / 1e6)


def test_a_price_reaches_workers_and_lets_a_money_limit_hold():
    agent, limits = Vote(solver(name="inner")), Limits(usd=0.002)
    with pytest.raises(ConfigError, match="--price"):
        compare(doubles(99), [agent], limits=limits)
    report = compare(doubles(99), [agent], limits=limits, price={"inner": Price(input=1, output=1)})
    assert (report.status, 0 < report.spent.usd <= 0.002, agent.agent.model.price) == ("limit", True, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"price": {"scripte": (1, 1)}}, "Did you mean 'scripted'"),
        ({"price": {"scripted": 1}}, "two rates"),
        ({"price": {"scripted": (1, -1)}}, "zero or more"),
        ({"margin": float("nan")}, "margin"),
        ({"min_accuracy": 90}, "share from 0 to 1"),
        ({"scorer": []}, "empty"),
        ({"scorer": "forbidden_calls"}, "Add a column"),
    ],
)
def test_wrong_options_are_refused(options, cause):
    with pytest.raises(ConfigError, match=cause):
        compare(doubles(1), [solver()], **options)
