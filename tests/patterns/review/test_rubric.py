import json
import re
import subprocess
import sys

import pytest

from patternry import ConfigError
from patternry.cli.app import run_command
from patternry.patterns.review.rubric import BUILT_IN, MAX_BYTES, load_rubric
from patternry.testing import FakeProvider, call
from tests.patterns.review.helpers import APPROVE

RUBRIC = """\
version = 1

[[categories]]
name = "safety"
severity = "BLOCKER"
rules = ["No café owner's key is printed."]

[[categories]]
name = "style"
severity = "SUGGESTION"
rules = ["It is tidy."]

[[cases]]
name = "leak"
task = "Log a greeting."
expect = ["safety"]
files."log.py" = "print(KEY)"

[[cases]]
name = "sound"
task = "Say hello."
expect = []
output = "Hello."
"""
LEAK = "BLOCKER | Safety | log.py | It prints the key | Do not"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs the command with a model that says `leak` and `sound` of the two cases, and `advice` of every rule."""

    def run(*flags, rubric=RUBRIC, leak=LEAK, sound=APPROVE, advice=True):
        def respond(request):
            last = request.messages[-1]
            if request.schema:
                return {"reason": "Because\x1b[2J so.", "answer": advice}
            if last.role == "tool":
                return leak if last.text == "print(KEY)" else APPROVE
            return call("read_file", path="log.py") if request.tools else sound

        (tmp_path / "rubric.toml").write_text(rubric, encoding="utf-8")
        with FakeProvider(respond) as provider:
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
            code = run_command(["rubric", "check", str(tmp_path / "rubric.toml"), "--model", "openai:fake", *flags])
        return code, "".join(capsys.readouterr())

    return run


def test_a_rubric_whose_cases_are_judged_rightly_passes(check):
    code, printed = check()
    assert code == 0
    assert "ok    leak\nok    sound\nThe rubric passes: 2 of 2" in printed


def test_a_blocker_category_with_no_golden_case_fails(check):
    code, printed = check(rubric=RUBRIC.replace('"SUGGESTION"', '"BLOCKER"'))
    assert code == 1
    assert "FAIL  style is a BLOCKER category with no golden case" in printed


@pytest.mark.parametrize(
    ("replies", "problem"),
    [
        ({"leak": APPROVE}, "leak: The critic missed safety."),
        ({"leak": LEAK.replace("Safety", "style")}, "leak: The critic missed safety."),
        ({"leak": LEAK.replace("BLOCKER", "WARNING")}, "raised safety as WARNING, not BLOCKER"),
        ({"sound": LEAK}, "sound: The critic sent back work"),
        ({"sound": "Hm."}, "sound: The critic gave no usable review"),
    ],
)
def test_a_misjudged_case_fails(check, replies, problem):
    code, printed = check(**replies)
    assert code == 1
    assert problem in printed


def test_the_models_doubts_are_warnings_and_do_not_fail(check):
    code, printed = check(advice=False)
    assert code == 0
    assert re.findall(r"warn  (\w+): .*(checkable|proportion)", printed) == [
        ("safety", "checkable"),
        ("safety", "proportion"),
        ("style", "checkable"),
    ]
    assert "\x1b" not in printed
    assert "warn" not in check("--no-advice", advice=False)[1]


def test_the_report_as_json(check):
    report, _ = json.JSONDecoder().raw_decode(check("--json", leak=APPROVE)[1])
    assert (report["passed"], report["cases"][0]["mistakes"]) == (False, ["The critic missed safety."])


def test_a_check_that_a_limit_cuts_short_does_not_pass(check):
    assert check("--model-calls", "1")[0] == 3


def test_the_command_takes_a_critic_of_your_own(tmp_path):
    (tmp_path / "rubric.toml").write_text(RUBRIC, encoding="utf-8")
    (tmp_path / "mine.py").write_text(
        f"from patternry import Chain\ncritic = Chain([lambda brief: {LEAK!r} if 'log.py' in brief else {APPROVE!r}])"
    )
    arguments = ["rubric", "check", "rubric.toml", "--critic", "mine.py:critic", "--no-advice"]
    done = subprocess.run([sys.executable, "-m", "patternry", *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2 of 2" in done.stdout


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_rubric_covers_its_blockers_and_can_be_copied(name, tmp_path, capsys):
    rubric = load_rubric(name)
    expected = {category for case in rubric.cases for category in case.expect}
    assert {category.name for category in rubric.categories if category.severity == "BLOCKER"} <= expected
    assert any(not case.expect for case in rubric.cases)
    assert run_command(["rubric", "show", name]) == 0
    (tmp_path / "copy.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    assert load_rubric(tmp_path / "copy.toml") == rubric


@pytest.mark.parametrize(
    "data",
    [
        RUBRIC.encode("utf-8-sig"),
        RUBRIC.encode("utf-16"),
        RUBRIC.replace("\n", "\r\n").encode("cp1252"),
        RUBRIC.replace('severity = "BLOCKER"', 'Severity = "blocker"').replace('["safety"]', '"safety"').encode(),
    ],
    ids=["bom", "utf-16", "windows", "loose"],
)
def test_a_rubric_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "plain.toml").write_bytes(RUBRIC.encode())
    (tmp_path / "other.toml").write_bytes(data)
    assert load_rubric(tmp_path / "other.toml") == load_rubric(tmp_path / "plain.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "Upgrade"),
        ("version = 1", "version = ", "not valid TOML.*line 1"),
        ("version = 1", "x = " + "[" * 5000, "nested too deep"),
        ("version = 1", "#" * MAX_BYTES, "larger than"),
        ('rules = ["It', 'rule = ["It', "rules"),
        ('"SUGGESTION"', '"MINOR"', "WARNING"),
        ('"style"', '"Safety"', "name of its own"),
        ('["safety"]', '["safty"]', "safety"),
        ('["It is tidy."]', "[]", "rules that are not empty"),
        ('output = "Hello."', "", "either output or files"),
        ('"log.py"', '"../log.py"', "not a relative path"),
        ('"log.py"', '"TASK_CONTEXT.md"', "critic cannot read"),
        ('"log.py"', "log.py", "in quotes"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_rubric_is_refused_with_the_cause(tmp_path, old, new, message):
    (tmp_path / "bad.toml").write_text(RUBRIC.replace(old, new), encoding="utf-8")
    with pytest.raises(ConfigError, match=f"bad.toml: .*{message}"):
        load_rubric(tmp_path / "bad.toml")


def test_a_missing_file_is_wrong_usage(tmp_path, capsys):
    assert run_command(["rubric", "check", str(tmp_path / "none.toml")]) == 2
    assert "code, prose" in capsys.readouterr().err
