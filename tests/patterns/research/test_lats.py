import itertools
import math
import runpy

import pytest

from patternry import LATS, ConfigError, tool
from patternry.patterns.reasoning.lats_tree import Node
from patternry.testing import ScriptedModel
from tests.support import ROOT, shared_data


def node(name, value, visits, *children):
    made = Node(observation=name, value=value, visits=visits, children=list(children), saturated=bool(children))
    for child in children:
        child.parent = made
    return made


def fixed_tree():
    """The best node of all, a1, lies under the branch with the lower UCT."""
    a = node("a", 0.6, 12, node("a1", 0.99, 1), node("a2", 0.1, 10))
    b1 = node("b1", 0.5, 4, node("b1x", 0.5, 2), node("b1y", 0.3, 1))
    return node("root", 0.5, 20, a, node("b", 0.55, 7, b1, node("b2", 0.1, 2)))


@pytest.mark.parametrize(("exploration", "path"), [(1, "root b b1 b1y"), (0, "root a a1")])
def test_selection_descends_by_the_best_uct_at_each_level(exploration, path):
    assert [step.observation for step in fixed_tree().select(exploration).path] == path.split()


def test_uct_is_the_papers_formula():
    assert fixed_tree().children[1].uct(2) == pytest.approx(0.55 + 2 * math.sqrt(math.log(20) / 7))


def test_a_reward_updates_visits_and_running_means_along_the_path_only():
    root = fixed_tree()
    leaf = root.select(1)
    leaf.backpropagate(1)
    assert [step.visits for step in leaf.path] == [21, 8, 5, 2]
    assert [step.value for step in leaf.path] == pytest.approx([11 / 21, 4.85 / 8, 0.6, 0.65])
    assert (root.children[0].visits, root.children[0].value) == (12, 0.6)


def test_a_node_that_keeps_failing_is_expanded_again():
    root = fixed_tree()
    root.saturated, root.expansions = False, 1
    assert root.select(1) is root


def test_a_child_that_scored_far_below_its_sibling_waits_until_nothing_new_can_be_sampled():
    root = node("root", 0.3, 3, node("tried", 0.3, 2), node("poor", 0.3, 1))
    root.children[0].score, root.children[1].score = 0.9, 0.3
    root.saturated, root.expansions = False, 1
    assert [root.select(1, prune).observation for prune in (0, 0.8)] == ["poor", "tried"]
    root.saturated = True
    assert root.select(1, 0.8).observation == "poor"


def test_it_backtracks_from_a_tempting_dead_end():
    thoughts = itertools.cycle(["left", "right"])

    def respond(request):
        steps = request.messages[-1].text.rpartition("Steps so far")[2]
        if "from 0 to 10" in steps:
            return {"score": 9 if "left" in steps else 2}
        return (
            {"thought": next(thoughts)} if "none yet" in steps else {"answer": "left" if "left" in steps else "right"}
        )

    result = LATS(evaluator=lambda answer: answer == "right", samples=2, rollouts=2, model=ScriptedModel(respond)).run(
        "Go."
    )
    assert (result.status, result.text) == ("done", "right")


def opening(door):
    return {"tool": "peek", "arguments": {"door": door}}


def test_candidates_are_executed_and_valued_by_score_and_agreement_and_the_search_stops_when_solved():
    opened = []

    @tool(read_only=True)
    def peek(door: str) -> str:
        opened.append(door)
        return {"red": "a goat", "blue": "a car"}[door]

    actor = ScriptedModel([opening("red"), opening("red"), opening("blue"), *[{"answer": "blue"}] * 3])
    scorer = ScriptedModel(lambda request: {"score": 9 if "a car" in request.messages[-1].text else 2})
    result = LATS([peek], lambda answer: answer == "blue", model=actor, models={"scorer": scorer}).run("Find the car.")
    _, red, blue, _ = result.state["tree"]
    assert sorted(opened) == ["blue", "red"]
    assert red["value"] == pytest.approx(0.5 * 0.2 + 0.5 * 2 / 3, abs=1e-3)
    assert blue["value"] == pytest.approx((0.5 * 0.9 + 0.5 / 3 + 1) / 2, abs=1e-3)
    assert "a goat" not in actor.prompts[-1]
    assert (result.status, result.text, result.state["best_path"]) == ("done", "blue", [0, 2, 3])


def test_a_failed_branch_is_reflected_on_for_the_actor_and_the_scorer_and_no_tools_are_needed():
    replies = [{"answer": "7"}, "Carry the one.", {"thought": "Carry."}, "**SCORE:** 9/10", {"answer": "17"}]
    with ScriptedModel(replies) as model:
        result = LATS(evaluator=lambda answer: answer == "17", samples=1, model=model).run("9 + 8?")
    assert all("Answer: 7" in prompt and "Carry the one." in prompt for prompt in model.prompts[2:])
    assert (result.text, result.state["tree"][2]["score"]) == ("17", 0.9)


def test_with_no_solution_the_best_answer_comes_back():
    model = ScriptedModel([{"answer": "near"}, {"answer": "far"}])
    agent = LATS(evaluator=lambda answer: 0.6 if answer == "near" else 0.1, samples=2, rollouts=1, model=model)
    result = agent.run("Guess.")
    assert (result.status, result.text) == ("needs_human", "near")


@pytest.mark.parametrize(("safe", "runs"), [((), False), (["peek"], True), (True, True)])
def test_only_tools_that_read_or_are_called_safe_are_tried(safe, runs, caplog):
    opened = []

    def peek(door: str) -> None:
        opened.append(door)

    model = ScriptedModel([opening("red"), {"score": 5}, {"answer": "red"}])
    LATS([peek], lambda answer: True, samples=1, safe=safe, model=model).run("Look.")
    assert bool(opened) == runs
    assert ("will not try peek" in caplog.text) != runs


def test_no_score_is_invented():
    result = LATS(samples=1, model=ScriptedModel([{"thought": "Hmm."}, "Good.", "Fine.", "Score: 11"])).run("Think.")
    assert (result.status, len(result.state.get("tree", []))) == ("failed", 0)


@pytest.mark.parametrize("fields", [{"samples": 0}, {"score_weight": 2}, {"safe": "peek"}, {"exploration": -1}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        LATS(**fields)


def test_the_game_of_24_benchmark_counts_only_real_solutions_within_the_calls_allowed():
    game = runpy.run_path(str(ROOT / "benchmarks" / "game24.py"))
    puzzles = game["read_puzzles"](shared_data("game24/24.csv"))
    assert (len(puzzles), puzzles[0]) == (100, "4 5 6 10")
    assert game["is_solution"]("4 * 5; 10 - 6; 4 + 20", "left: 4 5 6 10")
    assert not game["is_solution"]("4 * 6", "left: 4 5 6 10")
    for tally in game["compare"](puzzles[:3], calls=200, seed=0, noise=0).values():
        assert tally.solved > 0
        assert tally.calls <= 600
