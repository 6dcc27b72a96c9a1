import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

import pytest

from benchmarks.evals import luck, recorded, search_time
from patternry import (
    Agent,
    Cascade,
    CodeChat,
    ConfigError,
    Direct,
    Limits,
    ModelError,
    Price,
    ReAct,
    Vote,
    agentfile,
    tool,
)
from patternry.cli.app import run_command
from patternry.evals import Case, optimize
from patternry.evals.optimizing.plans import Column, Plan, simulate
from patternry.patterns.common.answers import by_answer
from patternry.testing import FakeProvider, ScriptedModel
from tests.evals.helpers import doubles, number_in
from tests.support import shared_data


def model(name, price, is_right):
    """Its mistakes are its own, so it agrees with another only when both are right."""

    def respond(request):
        return f"Answer: {2 * n if is_right(n := number_in(request)) else -sum(name.encode())}"

    return ScriptedModel(respond, name=name, price=price and Price(input=price, output=price))


def shop():
    """Two cheap models with different blind spots, and a dear one with none."""
    return [model("a", 1, lambda n: n % 7), model("b", 2, lambda n: n % 5), model("dear", 50, lambda n: True)]


def equals():
    return [model(name, 1 + at, lambda n, at=at: n % 4 != at) for at, name in enumerate("abc")]


def calls(models):
    return sum(len(one.requests) for one in models)


@pytest.mark.parametrize(("kind", "agree"), [("cascade", 2), ("cascade", 3), ("vote", 0)])
async def test_a_simulated_composition_does_what_the_real_one_does(kind, agree):
    chance = random.Random(kind)
    for _ in range(60):
        replies = [chance.choice(["1", "Answer: 1.0", "2", "3", None]) for _ in range(chance.randint(3, 7))]
        agents = [Direct(model=ScriptedModel([reply or ModelError("Down.")])) for reply in replies]
        try:
            result = await (Vote(agents) if kind == "vote" else Cascade(agents, agree)).arun("Which?")
            given = result.text
        except ModelError:
            given = None
        # Only the very text that was returned counts as right, and each member's cost is one bit.
        columns = [Column([r and by_answer(r)], [bool(r) and r == given], [2**at]) for at, r in enumerate(replies)]
        trial = simulate(Plan(kind, tuple(range(len(replies))), agree), columns)
        assert trial.accuracy == (given is not None), replies
        assert trial.cost == sum(2**at for at, agent in enumerate(agents) if agent.model.requests), replies


def test_it_finds_a_cascade_that_is_as_good_and_proves_it_on_untouched_cases():
    models, stages = shop(), []
    found = optimize(doubles(200), models=models, margin=0.05, progress=lambda now: stages.append(now.stage))
    assert (found.status, found.finding, found.gain) == ("done", "cheaper", True)
    assert found.baseline == Direct(model=models[2])
    assert [step.model.name for step in found.agent.steps] == ["a", "b", "dear"]
    assert (found.test.chosen.accuracy, found.test.change.cases) == (1, 60)
    assert found.test.chosen.cost < found.test.baseline.cost / 2
    assert "Use a cascade of a, b and dear" in str(found)
    assert list(dict.fromkeys(stages)) == ["Running the base candidates", "Composing", "Testing"]
    assert [point.name for point in found.frontier] == ["a", "cascade #1"]
    assert len({case for part in found.split.values() for case in part}) == 200
    # Composing costs nothing: each case is asked once, by the search or by the real cascade.
    assert sorted(map(number_in, models[0].requests)) == list(range(200))


def test_the_frontier_gives_what_its_agents_really_get_and_cost():
    cases = doubles(100)
    found = optimize(cases, models=equals())
    searched = [cases[int(case) - 1] for part in ("search", "validation") for case in found.split[part]]
    assert any(point.agent.pattern != "direct" for point in found.frontier)
    for point in found.frontier:
        results = [(point.agent.run(task), answer) for task, answer in searched]
        assert sum(result.text == f"Answer: {answer}" for result, answer in results) / 70 == point.accuracy
        assert sum(result.usage.usd for result, _ in results) / 70 == pytest.approx(point.cost)


def test_the_goal_best_buys_accuracy_and_max_cost_bounds_it():
    found = optimize(doubles(160), models=equals(), goal="best")
    assert (found.finding, found.test.chosen.accuracy) == ("better", 1)
    cap = found.chosen.cost * 0.9
    capped = optimize(doubles(160), models=equals(), goal="best", max_cost=cap)
    assert capped.chosen.cost <= cap
    assert not capped.gain


def test_a_baseline_that_costs_too_much_is_not_returned():
    dear = optimize(doubles(60), models=shop()).candidates[-1].cost
    found = optimize(doubles(200), models=shop(), max_cost=dear / 10)
    assert (found.agent.model.name, found.baseline.model.name, found.gain) == ("a", "dear", False)
    assert optimize(doubles(20), models=shop(), max_cost=1e-12).finding == "unaffordable"


def test_it_says_when_nothing_beats_the_baseline():
    found = optimize(doubles(60), models=[*shop()[:2], model("good", 0.5, lambda n: True)])
    assert (found.agent, found.finding) == (found.baseline, "baseline")
    assert found.verdict.startswith("Keep good: nothing was shown")


def test_it_says_when_there_are_too_few_cases():
    few = optimize(doubles(12), models=shop())
    assert few.agent is few.baseline
    assert "too few cases to know" in few.verdict
    more = optimize(doubles(100), models=shop())
    assert (more.finding, more.gain, more.agent.pattern) == ("unproven", False, "cascade")
    assert "too few cases to know whether it is within 1 point" in more.verdict


def test_a_choice_that_fails_the_test_is_not_returned():
    tested = {int(case) - 1 for case in optimize(doubles(60), models=shop()).split["test"]}
    wrong = {*tested, min(set(range(60)) - tested)}
    found = optimize(doubles(60), models=[model("lucky", 1, lambda n: n not in wrong), shop()[2]], margin=0.2)
    assert (found.chosen.name, found.finding, found.agent) == ("lucky", "worse", found.baseline)


def test_a_provider_that_fails_the_baseline_in_the_test_makes_no_gain():
    tested = {int(case) - 1 for case in optimize(doubles(60), models=shop()).split["test"]}

    slip = min(set(range(60)) - tested)

    def fails(n):
        if n in tested:
            raise ModelError("Down.")
        return True

    found = optimize(doubles(60), models=[model("cheap", 1, lambda n: n != slip), model("dear", 9, fails)], margin=0.2)
    assert (found.chosen.name, found.baseline.model.name) == ("cheap", "dear")
    assert (found.status, found.finding) == ("failed", "untested")


def test_a_provider_that_fails_the_best_model_in_the_search_hands_nobody_the_win():
    def failing(n):
        if n % 2:
            raise ModelError("Down.")
        return True

    found = optimize(doubles(20), models=[*shop()[:2], model("dear", 50, failing)])
    assert (found.status, found.chosen) == ("failed", None)
    assert "of dear failed at the provider" in found.notes[0]


def test_min_accuracy_is_judged_by_the_test():
    assert optimize(doubles(20), models=shop(), min_accuracy=1).passed
    assert not optimize(doubles(20), models=[model("half", 1, lambda n: n % 2)], min_accuracy=0.9).passed


def test_it_takes_several_scorers_and_conversations():
    def is_done(answer, expected, run):
        return run.status == "done"

    cases = [Case(task, answer, earlier=[task]) for task, answer in doubles(100)]
    found = optimize(cases, models=shop(), scorer=["number", is_done], trials=2)
    assert (found.agent.pattern, found.test.chosen.accuracy) == ("cascade", 1)


def pay() -> str:
    """Pay."""
    return "Paid."


@dataclass(frozen=True)
class Noting(Agent):
    async def solve(self, task, ctx):
        await ctx.step(pay)
        return (await ctx.ask(task)).text


@dataclass(frozen=True)
class Asking(Agent):
    async def solve(self, task, ctx):
        return (await ctx.ask(task)).text


@pytest.mark.parametrize(
    ("agent", "is_composed"),
    [
        (ReAct([pay]), False),
        (ReAct([tool(pay, read_only=False)]), False),
        (Vote(ReAct(["files"]), 1), False),
        (Vote([Direct(), lambda text: pay()]), False),
        (CodeChat(), False),
        (Noting(), False),
        (ReAct([tool(pay, read_only=True), "calculator"]), True),
        (Asking(), True),
    ],
)
def test_a_candidate_with_side_effects_is_never_composed(agent, is_composed):
    found = optimize(doubles(8), agent, models=shop())
    assert (found.compositions > 0) == is_composed
    assert any("side effects" in note for note in found.notes) != is_composed


def test_a_composition_that_would_pass_a_runs_limit_is_not_tried():
    assert optimize(doubles(8), models=shop(), run_limits=Limits(model_calls=2)).compositions == 0


def test_one_budget_leaves_enough_for_a_test_and_the_same_folder_goes_on(tmp_path):
    models = shop()
    first = optimize(doubles(100), models=models, limits=Limits(model_calls=200), folder=tmp_path)
    assert first.status == "limit"
    assert first.spent.model_calls == calls(models) <= 200
    assert first.test.change.cases > 10
    assert "model_calls=200" in first.notes[0]
    assert "of the 70 search and validation cases" in first.notes[1]
    second, whole = optimize(doubles(100), models=models, folder=tmp_path), optimize(doubles(100), models=shop())
    assert (second.status, second.verdict) == ("done", whole.verdict)
    assert second.spent.model_calls < whole.spent.model_calls - 100
    assert optimize(doubles(100), models=models, folder=tmp_path).spent.model_calls == 0


def test_a_money_limit_holds():
    usd = optimize(doubles(100), models=shop()).spent.usd / 2
    found = optimize(doubles(100), models=shop(), limits=Limits(usd=usd))
    assert found.status == "limit"
    assert found.spent.usd <= usd


@pytest.mark.parametrize("most", [0, 1, 4, 7, 13])
def test_a_tiny_budget_is_a_result(most, tmp_path):
    found = optimize(doubles(40), models=shop(), limits=Limits(model_calls=most), folder=tmp_path)
    assert (found.status, found.gain) == ("limit", False)
    assert found.spent.model_calls <= most


def test_when_every_run_fails_it_fails_and_writes_no_agent(tmp_path):
    def down(request):
        raise ModelError("Down.")

    found = optimize(doubles(8), models=[ScriptedModel(down)], folder=tmp_path)
    assert (found.status, found.finding) == ("failed", "untested")
    assert "Down." in str(found)
    assert not (tmp_path / "optimized.toml").exists()


def test_it_tunes_the_winner_without_seeing_the_test_cases():
    def respond(request):
        return str(2 * n if (n := number_in(request)) % 2 or request.messages[0].text == "Multiply." else -1)

    writer = ScriptedModel(lambda request: {"prompt": "Multiply."} if request.schema else "It should multiply.")
    found = optimize(doubles(60), models=[ScriptedModel(respond)], tune=True, optimizer=writer, goal="best")
    assert (found.finding, found.prompts) == ("better", {"instructions": "Multiply."})
    assert found.agent == replace(found.baseline, instructions="Multiply.")
    seen = "\n".join(writer.prompts) + "\n"
    assert "Double" in seen
    assert not any(f"Double {int(case) - 1}\n" in seen for case in found.split["test"])


def test_tuning_a_composition_changes_its_members_instructions():
    def taught(name, price, is_right):
        def respond(request):
            n = number_in(request)
            knows = request.messages[0].text == "Multiply."
            return f"Answer: {2 * n if knows or (n % 3 and is_right(n)) else -price}"

        return ScriptedModel(respond, name=name, price=Price(input=price, output=price))

    models = [taught("a", 1, lambda n: n % 7), taught("b", 2, lambda n: n % 5), taught("dear", 90, lambda n: True)]
    writer = ScriptedModel(lambda request: {"prompt": "Multiply."} if request.schema else "It should multiply.")
    found = optimize(doubles(100), models=models, tune=True, rounds=3, optimizer=writer)
    assert (found.finding, found.agent.steps[2].instructions) == ("better", "Multiply.")
    assert found.prompts["steps.2.instructions"] == "Multiply."


def test_an_unpriced_candidate_is_named():
    models = [*shop()[:2], model("free", None, lambda n: True)]
    found = optimize(doubles(8), models=models)
    assert found.cost_unit == "tokens"
    assert "since free had no price" in " ".join(found.notes)
    priced = optimize(doubles(100), models=models, price={"free": (50, 50)})
    assert (priced.cost_unit, priced.agent.pattern) == ("usd", "cascade")
    assert priced.test.chosen.cost < priced.test.baseline.cost / 2
    with pytest.raises(ConfigError, match="--price"):
        optimize(doubles(8), models=models, max_cost=1)


@pytest.mark.parametrize(
    "options",
    [
        {"goal": "cheap"},
        {"margin": -1},
        {"max_cost": 0},
        {"race": True},
        {"baseline": "x"},
        {"price": {"x": (1, 1)}},
        {"split": (1, 1)},
        {"gaol": "best"},
    ],
)
def test_wrong_options_are_refused_before_anything_is_spent(options):
    with pytest.raises(ConfigError):
        optimize(doubles(8), models=(models := shop()), **options)
    assert calls(models) == 0


def test_the_command_writes_an_agent_that_runs_and_a_report_with_the_frontier(tmp_path, monkeypatch, capsys):
    def respond(request):
        n, blind = number_in(request), int(request.messages[0].text[-1])
        return f"Answer: {2 * n if n % 4 != blind else -blind - 1}"

    monkeypatch.chdir(tmp_path)
    Path("sums.csv").write_text("Question,Answer\n" + "".join(f"{task},{answer}\n" for task, answer in doubles(100)))
    for at in range(3):
        Path(f"{at}.toml").write_text(f'pattern = "direct"\nname = "<b>{at}"\ninstructions = "You are {at}"')
    command = "optimize sums.csv --agent 0.toml --agent 1.toml --agent 2.toml --model openai:m --goal best --out out"
    with FakeProvider(respond) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        assert run_command([*command.split(), "--json"]) == 0
        printed = json.loads(capsys.readouterr().out)
        assert printed == json.loads(Path("out/optimized.json").read_text())
        assert (printed["finding"], printed["test"]["chosen"]["accuracy"]) == ("better", 1)
        agent = agentfile.load("out/optimized.toml")
        assert [agent.run(f"Double {n}").text for n in range(3)] == ["Answer: 0", "Answer: 2", "Answer: 4"]
        page = Path("out/optimized.html").read_text(encoding="utf-8")
        assert '<path class="frontier"' in page
        assert "&lt;b&gt;0" in page
        assert "<b>0<" not in page
        assert run_command([*command.split(), "--fresh", "--model-calls", "9"]) == 3
        assert "model_calls=9" in capsys.readouterr().out


@pytest.mark.parametrize("world", [luck.all_alike, luck.just_outside])
def test_luck_is_seldom_called_a_gain(world):
    assert sum(world(seed, 60).gain for seed in range(4)) == 0


def test_ten_candidates_give_thousands_of_compositions_and_no_further_run():
    found, _, _ = search_time.timed(40)
    assert found.compositions > 2000
    assert found.spent.model_calls == 0


def test_on_recorded_gsm8k_replies_a_cascade_is_nearly_as_good_for_far_less():
    tests = [found.test for found in recorded.splits(shared_data("answers"), "gsm", "cheapest", range(4))]
    assert fmean(test.change.difference for test in tests) >= -0.02  # four splits are noisier than twenty
    assert fmean(test.chosen.cost / test.baseline.cost for test in tests) <= 0.25


def test_on_recorded_math_replies_a_composition_beats_the_best_model():
    tests = [found.test for found in recorded.splits(shared_data("answers"), "math-l5", "best", range(4))]
    assert fmean(test.change.difference for test in tests) >= 0.01
