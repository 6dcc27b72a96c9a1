"""`patternry spend`."""

import json
import time

import pytest

from patternry import Budget, Limits, Price, ReAct, Usage, fork, tool
from patternry.cli.app import run_command
from patternry.core.types.messages import Message, assistant
from patternry.core.types.model import Reply
from patternry.testing import ScriptedModel, call

DAY = 86_400
MONDAY = 1_772_409_600 + DAY - 60  # 2 March 2026, a minute to midnight
ACME = Budget("acme", Limits(usd=100), per="day")


@tool(approval=True)
def refund() -> str:
    return "Refunded."


def desk(model_name="small"):
    """Each call takes 100 tokens in and 10 out, and costs $0.11."""

    def respond(request):
        message = (
            assistant("Done.") if len(request.messages) > 1 else Message(role="assistant", calls=(call("refund"),))
        )
        return Reply(message=message, usage=Usage(input_tokens=100, output_tokens=10))

    model = ScriptedModel(respond, name=model_name, price=Price(input=1000, output=1000))
    return ReAct([refund], name="desk\x1b[2J", model=model)


@pytest.fixture
def spend(tmp_path, monkeypatch, capsys):
    """Of a run that waited overnight, and a fork of it that takes only its last step anew."""
    store = str(tmp_path / "runs.db")
    monkeypatch.setattr(time, "time", lambda: MONDAY)
    waiting = desk().run("Refund", store=store, user="ana", budget=ACME, run_id="first")
    monkeypatch.setattr(time, "time", lambda: MONDAY + 120)
    desk().resume("first", store=store, decisions={waiting.pending[0].id: True})
    assert fork(desk("large"), "first", at="3", store=store, budget=Budget("lab", Limits(tokens=5000))).text == "Done."

    def run(*flags):
        assert run_command(["spend", "--store", store, *flags]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in flags else printed

    run.store = store
    return run


def dollars(table):
    return {name: round(usage["usd"], 6) for name, usage in table.items()}


def test_each_call_counts_once_on_the_day_it_was_made(spend):
    report = spend("--json")
    assert [report["total"][name] for name in ("model_calls", "tool_calls", "input_tokens")] == [3, 1, 300]
    assert dollars(report["by_day"]) == {"2026-03-02": 0.11, "2026-03-03": 0.22}
    assert dollars(report["by_model"]) == {"small": 0.22, "large": 0.11}
    assert dollars(report["by_budget"]) == {"acme": 0.22, "lab": 0.11}
    assert (dollars(report["by_agent"]), dollars(report["by_user"])) == ({"desk\x1b[2J": 0.33}, {"ana": 0.33})
    assert dollars(spend("--json", "--since", "2026-03-03")["by_budget"]) == {"acme": 0.11, "lab": 0.11}


def test_a_budget_stands_as_in_its_current_period(spend, monkeypatch):
    desk().map(["Refund"], store=spend.store, limits=Limits(usd=50))
    acme, lab = spend("--json")["budgets"]
    assert (acme["name"], acme["period"], lab["period"]) == ("acme", "2026-03-03", "ever")
    assert acme["limits"]["usd"] == pytest.approx({"limit": 100, "spent": 0.11, "reserved": 0, "left": 99.89})
    monkeypatch.setattr(time, "time", lambda: MONDAY + 2 * DAY)
    acme, lab = spend("--json")["budgets"]
    assert (acme["limits"]["usd"]["left"], lab["limits"]["tokens"]["left"]) == (100, 4890)


def test_the_tables(spend):
    rows = [line.split() for line in spend().splitlines()]
    assert ["2026-03-03", "2", "200", "20", "0.2200"] in rows and ["desk\\x1b[2J", "3", "300", "30", "0.3300"] in rows
    assert ["acme", "2026-03-03", "usd", "100.0000", "0.1100", "0.0000", "99.8900"] in rows
    assert "MODEL" in spend("--by", "model") and "DAY" not in spend("--by", "model")


def test_a_store_that_is_not_there_is_not_made(tmp_path, capsys):
    assert run_command(["spend", "--store", str(tmp_path / "runs.db")]) == 0
    assert capsys.readouterr().out.startswith("0 model calls") and not list(tmp_path.iterdir())
