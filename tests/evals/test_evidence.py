"""A result rests on the candidate's own runs, on different tasks, and on checks that could have failed."""

import json

import pytest

from patternry import Autonomous, ConfigError, Direct, Limits, ModelError, Price, Task, Vote, agentfile
from patternry.cli.app import run_command
from patternry.core.types.messages import assistant
from patternry.core.types.model import Reply
from patternry.evals import ExpectedCalls, ForbiddenCalls, Judge, compare, optimize, tune
from patternry.testing import FakeProvider, HttpReply, ScriptedModel
from tests.evals.helpers import doubles, number_in, reckoner, solver


def double(request):
    return str(2 * number_in(request))


def test_a_model_that_is_down_gets_no_credit_for_its_fallback(tmp_path):
    replies = [HttpReply.error(429, "quota", code="insufficient_quota")]
    with FakeProvider(lambda _: replies[-1]) as first, FakeProvider(double) as spare:
        agent = Direct(model=first.model(fallback=spare.model()))
        report = compare(doubles(5), [agent], folder=tmp_path, min_accuracy=0.9)
        assert (report.passed, report["direct"].correct, report["direct"].outages) == (False, 0, 5)
        assert optimize(doubles(5), Vote([agent, agent, agent], model=spare.model())).status == "failed"
        replies.append("-1")
        row = compare(doubles(5), [agent], folder=tmp_path)["direct"]
        assert (row.runs, row.correct, row.outages) == (5, 0, 0)


def test_a_judge_keeps_its_fallback():
    down, spare = ScriptedModel(lambda _: ModelError("Down.", status=401)), ScriptedModel(lambda _: "Yes")
    down.fallback = spare
    compare(doubles(1), [solver()], scorer=Judge(down))
    assert spare.requests


def test_a_column_of_calls_counts_beside_a_named_scorer():
    rows = [{"task": "Double 1", "answer": "2", "forbidden_calls": "calculator"}]
    scores = compare(rows, [reckoner()], scorer="contains")["react"].scores
    assert {name: score.correct for name, score in scores.items()} == {"contains": 1, "forbidden_calls": 0}


@pytest.mark.parametrize("measure", [compare, optimize, tune])
@pytest.mark.parametrize(
    ("scorer", "meant"),
    [(ForbiddenCalls("calculater"), "calculator"), (ExpectedCalls("calculator(expresion='1')"), "expression")],
)
def test_a_misspelt_call_is_refused_before_any_run(measure, scorer, meant):
    agent = reckoner()
    with pytest.raises(ConfigError, match=f"Did you mean '{meant}'"):
        measure(doubles(5), agent, scorer=scorer)
    assert agent.model.requests == []


def test_names_that_cannot_be_checked_are_noted():
    agent = Autonomous(tools=["calculator"], model=ScriptedModel(double), limits=Limits(model_calls=1))
    notes = " ".join(compare(doubles(1), [agent], scorer=ForbiddenCalls("calculater")).notes)
    assert ("could not be checked" in notes, "Did you mean 'calculator'" in notes) == (True, True)


def test_repeats_of_a_task_narrow_no_interval():
    agents = {"best": solver(price=9), "cheap": solver(bool, price=1)}
    once, often = compare(doubles(5), agents), compare(doubles(5) * 20, agents, race=True)
    assert often["cheap"].interval == pytest.approx(once["cheap"].interval)
    assert often.differences[0].interval == pytest.approx(once.differences[0].interval)
    assert (often["cheap"].dropped_after, "only 5 different tasks" in str(often)) == (None, True)
    talks = [(Task("Double 1", history=[("user", f"Double {n}"), ("assistant", "No")]), "2") for n in range(3)]
    assert "different task" not in str(compare(talks, [solver()]))


def test_optimize_and_tune_count_each_task_once():
    cases = doubles(10) * 15 + [(task.upper(), answer) for task, answer in doubles(10)] * 15
    found = optimize(cases, {"cheap": solver(price=1), "dear": solver(price=9)}, margin=0.05)
    assert (found.gain, found.test.change.cases, "left out: 290" in " ".join(found.notes)) == (False, 3, True)
    assert tune(cases, solver(), rounds=1).change.cases == 3


def test_the_bar_that_a_rival_missed_is_named():
    split = optimize(doubles(60), solver()).split
    slip = int(split["validation"][0]) - 1
    found = optimize(doubles(60), {"cheap": solver(lambda n: n != slip, price=1), "dear": solver(price=9)})
    assert found.verdict.startswith("Keep dear: nothing was shown")
    assert "cheap, but on the validation cases it is 5.6 points behind" in found.verdict


def test_an_answer_that_was_cut_off_is_not_expected(tmp_path, capsys):
    store, half = str(tmp_path / "runs.db"), Reply(message=assistant("Half an ans"), finish="length")
    Direct(model=ScriptedModel([half])).run("Go", store=store)
    assert run_command(["cases", "--store", store]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["answer"], "cut off" in err) == ("", True)


@pytest.mark.parametrize(("before", "now"), [(3, 19), (8, 19), (19, 3)])
def test_too_few_cases_in_common_with_the_baseline_do_not_pass(before, now):
    report = compare(doubles(now), [solver(lambda n: n > 1)], baseline=compare(doubles(before), [solver()]))
    assert (report.passed, "too few to judge" in report.checks[0].text) == (False, True)


def test_no_check_passes_once_the_budget_has_stopped_the_comparison():
    earlier = compare(doubles(20), [solver()])
    report = compare(doubles(20), [solver()], baseline=earlier, min_accuracy=0.8, limits=Limits(model_calls=9))
    assert [check.passed for check in report.checks] == [False, False]
    for form in (str(report), report.to_html()):
        assert (form.count("Undecided"), "Passed" in form) == (2, False)


@pytest.mark.parametrize(("measure", "file"), [(compare, "winner.toml"), (optimize, "optimized.toml")])
@pytest.mark.parametrize("model", ['"openai:m"', '{ name = "openai:m", retries = 1, fallback = "openai:spare" }'])
def test_the_saved_agent_has_the_given_prices(tmp_path, monkeypatch, measure, file, model):
    (source := tmp_path / "mine.toml").write_text(f'pattern = "direct"\nmodel = {model}\n')
    with FakeProvider(double) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        measure(doubles(3), [source], price={"openai:m": (1, 2)}, folder=tmp_path / "out")
        saved = agentfile.load(tmp_path / "out" / file)
        assert saved.run("Double 4", limits=Limits(usd=1)).text == "8"
    assert (saved.model.price, bool(saved.model.fallback)) == (Price(input=1, output=2), "spare" in model)
    assert '"openai:m"' in (tmp_path / "out" / file).read_text()
