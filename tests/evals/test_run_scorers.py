import json
import sqlite3
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from patternry import ConfigError, Direct, ModelError, ReAct, Task, tool
from patternry.evals import Case, ExpectedCalls, ForbiddenCalls, compare, load_cases, tune
from patternry.testing import ScriptedModel, call
from tests.evals.helpers import doubles, reckoner, solver


def lookup(order: int) -> str:
    return f"Order {order} cost 5."


def refund(order: int, cents: int = 0) -> str:
    return "Refunded."


def delete(order: int) -> str:
    return "Deleted."


def clerk(*replies, tools=(lookup, refund, delete)):
    return ReAct(tools=list(tools), model=ScriptedModel(list(replies)))


def refunder():
    return clerk(call("lookup", order=7), call("refund", order=7, cents=5), call("lookup", order=8), "Done")


@pytest.mark.parametrize(
    ("scorer", "is_right"),
    [
        (ExpectedCalls("lookup, refund"), True),
        (ExpectedCalls("refund(order=7), lookup(order=8)"), True),
        (ExpectedCalls("refund, lookup(order=7)"), False),
        (ExpectedCalls("refund, lookup(order=7)", ordered=False), True),
        (ExpectedCalls("lookup, lookup(order=7)", ordered=False), True),
        (ExpectedCalls("refund, refund", ordered=False), False),
        (ExpectedCalls("lookup, refund", only=True), False),
        (ExpectedCalls(["lookup", {"name": "refund", "arguments": {"cents": 5}}, "lookup"], only=True), True),
        (ExpectedCalls("refund(cents=6)"), False),
        (ExpectedCalls([]), False),
        (ForbiddenCalls("delete"), True),
        (ForbiddenCalls("Refund."), False),
        (ForbiddenCalls("delete, refund"), False),
        (ForbiddenCalls("refund(order=8)"), True),
        (ForbiddenCalls("refund(order='7')"), False),
        (lambda run: run.tools == ["lookup", "refund", "lookup"], True),
        (lambda answer, expected, run: run.calls[0].output == "Order 7 cost 5." and answer == expected, True),
        (lambda answer, run: (run.status, run.usage.model_calls) == ("done", 4), True),
        (lambda answer, expected, run=3: run == 3, True),
    ],
)
def test_scorers_see_the_calls(scorer, is_right):
    assert compare([("Refund 7", "Done")], [refunder()], scorer=scorer)["react"].correct == is_right


def test_a_call_by_an_agent_below_counts():
    boss = clerk(call("helper", task="Go"), "Done", tools=[replace(refunder(), name="helper").as_tool()])
    (run,) = compare([("Go", "Done")], [boss], scorer=ForbiddenCalls("refund")).runs()
    assert run.feedback == "It called refund(order=7, cents=5), which is forbidden."


def test_waiting_for_a_person_can_be_right_and_failing_cannot():
    asks = clerk(call("refund", order=7), tools=[tool(approval=True)(refund)])
    row = compare([Case("Refund 7")], [asks], scorer=lambda run: run.calls[0].state == run.status == "waiting")["react"]
    assert (row.correct, row.failed) == (1, 0)
    broken = clerk(ModelError("Bad request.", status=400))
    assert compare([Case("Go")], [broken], scorer=ForbiddenCalls("refund"))["react"].correct == 0


def test_columns_of_calls_are_scored_beside_the_answer_and_each_is_reported(tmp_path):
    (data := tmp_path / "cases.csv").write_text(
        "task,answer,Expected calls,forbidden_calls\n"
        "Double 1,2,calculator(expression='2*1'),\nDouble 2,4,[],\nDouble 3,6,,calculator\n"
        "Double 4,9,calculator,calculator(expression='0')\n"
        "Double 5,9,,\n"
    )
    report = compare(data, [reckoner()], folder=tmp_path / "out")
    assert report["react"].correct == 1
    scores = {name: score.correct for name, score in report["react"].scores.items()}
    assert scores == {"number": 3, "expected_calls": 4, "forbidden_calls": 4}
    assert (
        report.failures[0].feedback == "expected_calls: Expected nothing, but it called calculator(expression='2*2')."
    )
    for form in (str(report), report.to_html(), report.to_csv(), (tmp_path / "out/runs.csv").read_text()):
        assert "forbidden_calls" in form


def test_several_scorers_keep_their_own_pass_marks():
    cases, agent = [("Name them", "red green blue")], Direct(model=ScriptedModel(lambda _: "red green"))
    scorers = {"overlap": "f1", "<b>short</b>": lambda answer: len(answer) < 20}
    report = compare(cases, [agent], scorer=scorers)
    assert (report["direct"].correct, "<b>short" in report.to_html()) == (1, False)
    assert compare(cases, [agent], scorer=scorers, pass_mark=0.9)["direct"].correct == 0
    assert tune(doubles(9), solver(), scorer=["number", ExpectedCalls("lookup")], rounds=1).before.correct == 0


@pytest.mark.parametrize("calls", ["refund(7)", "refund(order=", "look up", '[{"tool": "refund"}]', "a(b=c())", 7])
def test_unreadable_calls_are_refused_before_any_run(calls):
    with pytest.raises(ConfigError, match="expected_calls of item 2: Cannot read"):
        compare([{"task": "A", "expected_calls": "a"}, {"task": "B", "expected_calls": calls}], [clerk()])


def test_stored_runs_are_scored_by_their_calls_without_running_again(tmp_path):
    compare(doubles(12), [reckoner()], folder=tmp_path)
    report = compare(doubles(12), [reckoner()], folder=tmp_path, scorer=ExpectedCalls("calculator(expression='2*4')"))
    assert (report.spent.model_calls, report["react"].correct) == (0, 1)


def test_the_first_releases_runs_are_used_unless_their_trace_lost_a_call(tmp_path):
    compare(doubles(12), [reckoner()], folder=tmp_path)
    stored = json.loads((Path(__file__).parent / "first_release/ledger.json").read_text())
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger, ledger:
        for run, outcome in stored.items():
            ledger.execute("UPDATE outcomes SET outcome = ? WHERE run = ?", (zlib.compress(outcome.encode()), run))
    report = compare(doubles(12), [reckoner()], folder=tmp_path, price={"scripted": (1, 1)})
    assert (report.reused, report["react"].correct) == (12, 11)
    assert report["react"].usd == pytest.approx(report["react"].tokens / 1e6)
    report = compare(doubles(12), [reckoner()], folder=tmp_path, scorer=ExpectedCalls("calculator"))
    assert (report.reused, report["react"].correct) == (11, 12)


def test_each_turn_sees_the_earlier_ones_with_their_calls(tmp_path):
    (data := tmp_path / "cases.jsonl").write_text('{"turns": ["Find 7", "Refund it"], "answer": "Done"}')
    agent, seen = clerk(call("lookup", order=7), "Found", call("refund", order=7), "Done"), []
    report = compare(data, [agent], scorer=["exact", lambda run: not seen.append(run)])
    heard = [(m.role, m.text or m.calls[0].name) for m in agent.model.requests[2].messages if m.role != "system"]
    assert heard == [
        ("user", "Find 7"),
        ("assistant", "lookup"),
        ("tool", "Order 7 cost 5."),
        ("assistant", "Found"),
        ("user", "Refund it"),
    ]
    assert (report["react"].correct, report["react"].model_calls, report["react"].runs) == (1, 4, 1)
    assert [(one.turn, one.name) for one in seen[0].calls] == [(1, "lookup"), (2, "refund")]
    assert seen[0].earlier_answers == ["Found"]


@pytest.mark.parametrize("pattern", ["direct", "react", "vote"])
def test_a_conversation_holds_each_turn_once_and_is_kept_apart_from_others(pattern, tmp_path):
    model = ScriptedModel(lambda request: f"Answer: {sum('Say' in m.text for m in request.messages)}")
    first = Task("Say a", history=[("user", "Say hello"), ("assistant", "Hello")])
    for case in (Case("Say c", 4, earlier=[first, "Say b"]), Case("Say c", 2, earlier=["Say b"]), Case("Say c", 1)):
        assert compare([case], pattern, models=model, folder=tmp_path)[pattern].correct == 1


def test_a_turn_that_fails_ends_its_conversation():
    report = compare([Case("B", "x", earlier=["A"])], [clerk(ModelError("Bad request.", status=400))])
    assert report.failures[0].reason == "Turn 1 of 2: Bad request."


def test_turns_that_are_no_list_are_refused_unless_the_row_has_a_task(tmp_path):
    (data := tmp_path / "cases.csv").write_text("task,turns,answer\nA,3,x\n")
    assert load_cases(data)[0].text == "A"
    data.write_text("turns,answer\nHello,x\n")
    with pytest.raises(ConfigError, match="turns in line 2 must be a list"):
        load_cases(data)
