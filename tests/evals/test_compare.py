import asyncio
from dataclasses import dataclass, replace

import pytest

from patternry import Agent, ConfigError, Direct, Limits, ModelError, Price, ReAct, Reflexion, Vote, agentfile, tools
from patternry.evals import acompare, compare
from patternry.testing import FakeProvider, ScriptedModel, call
from tests.evals.helpers import doubles, number_in, solver


def raising(error):
    return Direct(model=ScriptedModel(lambda _: error))


def test_the_cheapest_that_is_not_measurably_worse_is_recommended():
    agents = {
        "best": solver(lambda n: n % 10 > 0, price=10),
        "close": solver(lambda n: n % 10 > 0 and n != 1, price=2),
        "dear": solver(lambda n: n % 2, price=20),
        "poor": solver(lambda n: n % 2, price=1),
    }
    report = compare(doubles(60), agents)
    assert (report.best, report.recommended, report.tied, report.cost_unit) == ("best", "close", ["close"], "usd")
    assert report.winner is agents["close"]
    assert "cannot tell best and close apart" in report.verdict
    assert "80% less" in report.verdict
    assert [row.name for row in report.candidates if row.frontier] == ["best", "close", "poor"]
    gaps = [(gap.candidate, gap.wins, gap.losses, gap.measurable) for gap in report.differences]
    assert gaps == [("close", 0, 1, False), ("dear", 0, 24, True), ("poor", 0, 24, True)]


def test_a_clear_winner_is_recommended_whatever_it_costs():
    report = compare(doubles(30), {"cheap": solver(lambda n: n < 9, price=1), "good": solver(price=99)})
    assert (report.recommended, report.tied) == ("good", [])


def test_a_failed_run_is_wrong_and_shown_and_never_recommended_for_being_cheap():
    @dataclass(frozen=True)
    class Buggy(Agent):
        async def solve(self, task, ctx):
            ctx.draft("0")  # the right answer to the first case
            raise KeyError("oops")

    buggy = Buggy(model=ScriptedModel([]))
    report = compare(doubles(2), [solver(), raising(ModelError("Bad request.", status=400)), buggy])
    assert [(row.cases, row.correct, row.failed) for row in report.candidates] == [(2, 2, 0), (2, 0, 2), (2, 0, 2)]
    assert (report.status, report.recommended) == ("done", "direct")
    assert "direct-2 failed ×2: Bad request." in str(report)
    assert "KeyError: 'oops'" in str(report)
    assert report.failures[0].trace[0].state == "failed"


def test_with_nothing_right_nothing_is_recommended(tmp_path):
    (tmp_path / "winner.toml").write_text("an earlier winner")
    report = compare(doubles(3), [solver(lambda n: False)], folder=tmp_path)
    assert report.winner is None
    assert not (tmp_path / "winner.toml").exists()


async def test_runs_are_concurrent_up_to_the_limit():
    barrier, running, most = asyncio.Barrier(4), 0, 0

    async def respond(request):
        nonlocal running, most
        most = max(most, running := running + 1)
        await barrier.wait()
        running -= 1
        return "0"

    await acompare(doubles(12), [Direct(model=ScriptedModel(respond))], concurrency=4)
    assert most == 4


@pytest.mark.parametrize(("meter", "limit"), [("model_calls", 23), ("tokens", 900), ("usd", 0.0009)])
def test_one_budget_holds_and_what_it_cuts_short_is_not_wrong(tmp_path, meter, limit):
    async def respond(request):
        await asyncio.sleep(0)
        return f"Answer: {2 * number_in(request)}"

    def run():
        options = {"limits": Limits(**{meter: limit}), "models": model, "folder": tmp_path}
        return compare(doubles(14), ["direct", "react", "vote"], **options)

    model = ScriptedModel(respond, price=Price(input=1, output=1))
    report = run()
    assert (report.status, report.spent.model_calls) == ("limit", len(model.requests))
    assert meter in report.reason
    assert max(row.cases for row in report.candidates) - min(row.cases for row in report.candidates) <= 2
    for _ in range(30):
        assert 0 < getattr(report.spent, meter) <= limit
        assert all(row.correct == row.runs for row in report.candidates)
        if report.status == "done":
            break
        report = run()
    assert [row.correct for row in report.candidates] == [14, 14, 14]


def test_a_time_budget_ends_a_run_that_hangs():
    async def hang(request):
        await asyncio.Event().wait()

    report = compare(doubles(3), [Direct(model=ScriptedModel(hang))], limits=Limits(seconds=0.05))
    assert (report.status, report["direct"].runs, report.recommended) == ("limit", 0, None)
    assert "not run" in report.to_html()


def test_a_run_at_its_own_limit_is_scored_by_its_answer():
    model = ScriptedModel([call("calculator", expression="2*0"), "0"])
    report = compare(doubles(1), ["react"], models=model, tools="calculator", run_limits=Limits(model_calls=2))
    assert (report.status, report["react"].limited, report["react"].correct) == ("done", 1, 1)


def test_only_what_changed_is_run_again(tmp_path):
    agent, cases = solver(), doubles(5)

    def calls(cases, agent=agent, **options):
        report = compare(cases, [agent], folder=tmp_path, **options)
        return report.spent.model_calls, report["direct"].correct

    assert calls(cases) == (5, 5)
    assert calls(cases[::-1]) == (0, 5)
    assert calls(doubles(7)) == (2, 7)
    assert calls([("Double 0", "1"), *cases[1:]]) == (0, 4)
    assert calls(cases, scorer=lambda answer: answer == "2") == (0, 1)
    assert calls(cases, scorer=lambda answer: answer != "2") == (0, 4)
    assert calls(cases, trials=2) == (5, 10)
    assert calls(cases, replace(agent, instructions="Be brief.")) == (5, 5)
    assert calls(cases, solver(name="other")) == (5, 5)
    assert calls(cases, fresh=True) == (5, 5)


def test_an_edited_tool_or_another_server_is_another_candidate(tmp_path, monkeypatch):
    def calls(agent):
        return compare(doubles(1), [agent], folder=tmp_path).spent.model_calls

    def look() -> str:
        return "old"

    first = look

    def look() -> str:
        return "new"

    assert [calls(ReAct([tool], model=solver().model)) for tool in (first, first, look)] == [1, 0, 1]
    with FakeProvider(["0"]) as one, FakeProvider(["0"]) as other:
        for provider, expected in ((one, 1), (one, 0), (other, 1)):
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            assert calls(Direct(model="openai:m")) == expected


def test_an_outage_stops_the_comparison_and_is_tried_again(tmp_path):
    down = compare(doubles(100), [raising(ModelError("Down.", status=503))], folder=tmp_path)
    assert (down.status, down["direct"].runs < 40, "Down." in down.reason) == ("failed", True, True)
    assert compare(doubles(100), [solver()], folder=tmp_path)["direct"].correct == 100


def test_answers_survive_a_scorer_that_raises(tmp_path):
    agent = solver()
    with pytest.raises(ConfigError, match="ZeroDivisionError"):
        compare(doubles(1), [agent], scorer=lambda answer: 1 / 0, folder=tmp_path)
    assert compare(doubles(1), [agent], folder=tmp_path).spent.model_calls == 0


def test_the_expected_answer_reaches_no_agent_and_no_evaluator():
    seen = []

    def evaluator(answer, task):
        seen.append(repr(task))
        return False

    model = ScriptedModel(lambda _: "A guess")
    rows = [{"question": "The password?", "answer": "swordfish", "working": "swordfish"}]
    compare(rows, ["direct", "reflection", Vote(), Reflexion(evaluator=evaluator)], models=model)
    assert seen
    assert "swordfish" not in repr([seen, model.requests])


def test_each_run_gets_a_copy_of_the_workspace_without_the_answers(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Lister(Agent):
        workspace: str

        async def solve(self, task, ctx):
            names = sorted(path.name for path in ctx.workspace.iterdir())
            (ctx.workspace / "left-over").touch()
            return " ".join(names)

    (tmp_path / "notes.txt").touch()
    (data := tmp_path / "data.csv").write_text("task,answer\na,notes.txt\nb,notes.txt")
    lister = Lister(workspace=str(tmp_path), model=ScriptedModel([]))
    assert compare(data, [lister], folder=tmp_path / "out")["lister"].correct == 2
    assert not (tmp_path / "left-over").exists()
    for reader in (tools.docs(str(tmp_path)), f"files:{tmp_path}"):
        with pytest.raises(ConfigError, match="expected answers"):
            compare(data, [Vote(ReAct([reader]), model=ScriptedModel([]))])


def test_a_race_drops_the_beaten_and_resumes_to_the_same_result(tmp_path):
    agents = {"poor": solver(lambda n: n % 5 == 0), "fair": solver(lambda n: n % 4), "good": solver()}
    progress = []
    report = compare(doubles(400), agents, race=True, folder=tmp_path, progress=progress.append)
    assert report.recommended == "good"
    assert report["poor"].dropped_after == 20 < report["fair"].dropped_after == report["good"].cases < 100
    assert progress[0].total == 1200 > progress[-1].total == progress[-1].done
    again = compare(doubles(400), agents, race=True, folder=tmp_path)
    assert (again.candidates, again.spent.model_calls) == (report.candidates, 0)


def test_reliability_over_repeated_trials():
    agent = Direct(model=ScriptedModel(["0", "0", "2", "wrong"]))
    row = compare(doubles(2), [agent], trials=2, concurrency=1)["direct"]
    assert (row.cases, row.runs, row.correct, row.accuracy) == (2, 4, 3, 0.75)
    assert (row.reliability.pass_every_time, row.reliability.step_success) == (0.5, 0.75)
    assert row.reliability.predicted[10] == pytest.approx(0.75**10, abs=1e-6)


def test_candidates_are_crossed_with_models_and_the_winner_is_a_file(tmp_path):
    with FakeProvider(lambda request: str(2 * number_in(request))) as provider:
        models = [provider.model("small", price=Price(input=1, output=1)), provider.model("large")]
        report = compare(doubles(2), "direct,react", models=models, tools=[tools.calculator], folder=tmp_path)
        assert [row.name for row in report.candidates] == ["direct@small", "direct@large", "react@small", "react@large"]
        assert (report.cost_unit, report["direct@large"].usd) == ("tokens", None)
        assert agentfile.load(tmp_path / "winner.toml").run("Double 21").text == "42"


def test_the_library_writes_nothing_unless_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert compare(doubles(9), [solver()], sample=4)["direct"].cases == 4
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("candidates", "options", "cause"),
    [
        ("direct,raect", {}, "Did you mean 'react'"),
        ([], {}, "nothing to compare"),
        ([Direct], {}, "A candidate is"),
        ("direct", {"tools": "calculator"}, "uses no tools"),
        ("direct", {"trails": 2}, "Did you mean 'trials'"),
        ("direct", {"trials": 0}, "trials"),
        ("direct", {"sample": 0}, "sample"),
        ("direct", {"concurrency": 0}, "concurrency"),
        ("direct", {"pass_mark": 2}, "pass_mark"),
        ("direct", {"limits": Limits(usd=1)}, "needs a price"),
    ],
)
def test_wrong_usage_says_what_to_do(candidates, options, cause):
    with pytest.raises(ConfigError, match=cause):
        compare(doubles(2), candidates, models=ScriptedModel([]), **options)


def test_a_candidate_that_is_only_called_agent_takes_its_patterns_name(tmp_path):
    (tmp_path / "ours.py").write_text("from patternry import Vote\nagent = careful = Vote()\n")
    entries = [f"{tmp_path / 'ours.py'}:{name}" for name in ("agent", "careful")]
    report = compare([("Two and two?", "4")], entries, models=ScriptedModel(lambda _: "4"))
    assert {candidate.name for candidate in report.candidates} == {"vote", "careful"}


def test_the_default_model_is_not_fetched_for_an_agent_whose_workers_have_their_own(monkeypatch):
    monkeypatch.setattr("patternry.models.local.server.start", lambda *_: pytest.fail("It was fetched."))
    assert compare(doubles(2), [Vote(solver())])["vote"].correct == 2
