"""`approve --edit`, and who decided."""

import json

import pytest

from patternry.cli.app import run_command

DESK = """
from patternry import ReAct, tool
from patternry.testing import ScriptedModel, call

@tool(approval=True)
def refund(cents: int, note: str = "", urgent: bool = False) -> str:
    return repr((cents, note, urgent))

def respond(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else [call("refund", cents=900, urgent=True)] * int(last.text)

agent = ReAct([refund], model=ScriptedModel(respond))
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    (tmp_path / "till.py").write_text(DESK)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOGNAME", "sam")

    def run(*arguments):
        return run_command(arguments), *capsys.readouterr()

    assert run("run", "1", "--agent", "till.py:agent", "--run-id", "r")[0] == 3
    return run


def decided(cli):
    records = map(json.loads, cli("export", "r")[1].splitlines())
    return [(r["data"]["value"], r["data"]["by"]) for r in records if r["kind"] == "decision"]


def test_an_edit_changes_only_what_it_names(cli):
    code, answer, _ = cli("approve", "r", "--edit", "cents=500", "--edit", "note=12")
    assert code == 0 and "(500, '12', True)" in answer and decided(cli) == [(True, "sam")]


def test_a_denial_keeps_its_reason_and_who_gave_it(cli):
    assert "Too dear" in cli("deny", "r", "--reason", "Too dear", "--by", "kim")[1]
    assert decided(cli) == [("Too dear", "kim")]


@pytest.mark.parametrize(("edit", "problem"), [("cent=5", "'cents'"), ("cents=lots", "not fit"), ("5", "NAME=VALUE")])
def test_a_wrong_edit_leaves_the_request_open(cli, edit, problem):
    code, _, error = cli("approve", "r", "--edit", edit)
    assert code == 2 and problem in error and decided(cli) == []
    assert "(900, '', True)" in cli("approve", "r")[1]


def test_one_edit_is_not_spread_over_several_calls(cli):
    cli("run", "2", "--agent", "till.py:agent", "--run-id", "two")
    code, _, error = cli("approve", "two", "--all", "--edit", "cents=1")
    assert code == 2 and "one call" in error
