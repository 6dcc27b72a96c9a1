import io
import json
from pathlib import Path

import pytest

from benchmarks.evals import scale
from patternry import agentfile
from patternry.cli.app import run_command
from patternry.testing import FakeProvider
from tests.evals.helpers import number_in


def respond(request):
    if request.schema:
        return {"prompt": "Multiply by two."}
    if "got these wrong" in request.messages[-1].text:
        return "It forgot to multiply."
    knows = request.tools or request.messages[0].text == "Multiply by two."
    return str(2 * number_in(request)) if knows else "-1"


@pytest.fixture
def patternry(tmp_path, monkeypatch, capsys):
    def run(arguments):
        return run_command(arguments.split()), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    Path("sums.csv").write_text("Question;Answer\n" + "".join(f"Double {n};{2 * n}\n" for n in range(10)))
    with FakeProvider(respond) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("PATTERNRY_MODEL", "openai:m")
        yield run


def test_compare_prints_json_saves_a_report_and_its_winner_runs(patternry, monkeypatch):
    code, out, err = patternry("compare sums.csv --patterns direct,react --tools calculator --json")
    rows = [(row["name"], row["cases"], row["correct"], row["accuracy"]) for row in json.loads(out)["candidates"]]
    assert (code, rows) == (0, [("direct", 10, 0, 0), ("react", 10, 10, 1)])
    assert "20 of 20 runs" in err
    assert json.loads(out) == json.loads(Path(".patternry/compare/sums/report.json").read_text())
    monkeypatch.delenv("PATTERNRY_MODEL")
    assert agentfile.load(".patternry/compare/sums/winner.toml").run("Double 4").text == "8"


def test_a_later_compare_keeps_the_earlier_results_and_says_so(patternry):
    folder = Path(".patternry/compare/sums")
    Path("mine.py").write_text("def double(n: int) -> int:\n    return 2 * n")
    assert "earlier results" not in patternry("compare sums.csv --patterns react --tools mine.py:double")[2]
    first = {path: path.read_bytes() for path in folder.iterdir() if not path.name.startswith("ledger")}
    for number in (1, 2):
        assert f"are kept as report.{number}.html" in patternry("compare sums.csv --patterns direct --csv")[2]
    assert len(first) == 6
    assert {path: path.with_stem(f"{path.stem}.1").read_bytes() for path in first} == first
    assert agentfile.load(folder / "winner.1.toml").run("Double 4").text == "8"
    assert json.loads((folder / "report.json").read_text())["candidates"][0]["name"] == "direct"


def test_compare_takes_files_models_and_a_scorer_and_keeps_escapes_from_the_terminal(patternry):
    Path("mine.toml").write_text('pattern = "direct"\nname = "[red]x\\u001b[2J"\ninstructions = "Multiply by two."')
    Path("marks.py").write_text("def same(answer, expected):\n    return answer == expected")
    code, out, _ = patternry(
        "compare sums.csv --agent mine.toml --model openai:a --model openai:b --scorer marks.py:same"
    )
    assert (code, "\x1b" in out, out.count("10/10")) == (0, False, 2)
    assert "[red]x\\x1b[2J@openai:b" in out
    assert "scored by same" in out


def test_the_report_prints_where_output_is_not_utf8(patternry, monkeypatch):
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert patternry("compare sums.csv --patterns react --tools calculator")[0] == 0
    assert b"10/10" in stream.buffer.getvalue()


def test_exit_codes(patternry):
    assert patternry("compare sums.csv --patterns direct --model-calls 3")[0] == 3
    assert patternry("compare sums.csv --patterns direct --csv")[1].startswith("name,pattern,model,cases")
    code, _, err = patternry("compare missing.csv")
    assert (code, "missing.csv" in err) == (2, True)
    assert patternry("tune sums.csv --split half")[0] == 2


def test_tune_writes_an_agent_file(patternry):
    code, out, _ = patternry("tune sums.csv")
    assert (code, "+100 points on 3 untouched test cases" in out) == (0, True)
    assert agentfile.load(".patternry/tune/sums/tuned.toml").instructions == "Multiply by two."
    assert json.loads(patternry("tune sums.csv --json")[1])["after"]["correct"] == 3
    assert agentfile.load(".patternry/tune/sums/tuned.1.toml").instructions == "Multiply by two."


def test_a_kill_halfway_loses_no_finished_run(tmp_path):
    found = scale.kill_and_resume(tmp_path, cases=200)
    assert found["correct"] == 150
    assert found["kept"] >= 100 - scale.CONCURRENCY
    assert found["asked again"] == 200 - found["kept"]


def test_the_checks_decide_the_exit_code(patternry):
    assert patternry("compare sums.csv --patterns react --tools calculator --min-accuracy 90% --out good")[0] == 0
    code, out, _ = patternry("compare sums.csv --patterns direct --baseline good/report.json")
    assert (code, "Failed: direct is measurably worse" in out, "Double 9" in out) == (1, True, True)
    code, out, err = patternry("compare sums.csv --patterns direct --min-accuracy 0.5 --json")
    assert (code, json.loads(out)["passed"], "minimum of 50%" in err) == (1, False, True)
    assert patternry("compare sums.csv --min-accuracy high")[0] == 2


def test_scorers_calls_margin_and_prices_are_flags(patternry):
    words = "compare sums.csv --patterns react --tools calculator --json --margin 2"
    report = json.loads(
        patternry(f"{words} --forbid-calls calculator(expression=0) --expect-calls calculator --price openai:m=1,2")[1]
    )
    row = report["candidates"][0]
    scores = {name: score["correct"] for name, score in row["scores"].items()}
    assert scores == {"number": 10, "expected_calls": 0, "forbidden_calls": 10}
    assert row["usd"] == pytest.approx((row["input_tokens"] + 2 * row["output_tokens"]) / 1e6)
    assert json.loads(patternry(f"{words} --scorer exact,f1 --scorer number")[1])["scorer"] == "exact + f1 + number"
    assert [patternry(f"{words} --price {price}")[0] for price in ("m=1", "1,2", "m=a,b", "other=1,2")] == [2] * 4
    assert patternry("tune sums.csv --price m=1,2 --usd 1")[0] == 0


def test_files_whose_names_differ_after_a_dot_have_their_own_reports(patternry):
    for name in ("eval.csv", "eval.2024.csv", "eval.2025.csv"):
        Path(name).write_text(Path("sums.csv").read_text())
        reused = json.loads(patternry(f"compare {name} --patterns direct --json")[1])["reused"]
    titles = {path.parent.name: json.loads(path.read_text())["title"] for path in Path().glob(".*/*/*/report.json")}
    assert titles == {"eval": "eval.csv", "eval.2024": "eval.2024.csv", "eval.2025": "eval.2025.csv"}
    assert reused == 10
