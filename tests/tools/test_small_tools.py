import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import ConfigError, Limits, ReAct, Tool, ToolError
from patternry.testing import ScriptedModel, call
from patternry.tools import calculator, code, from_schema, think, web
from patternry.tools.naming import NAMES, from_data, named, to_data
from tests.tools.helpers import told


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("1234 * 5678", "7006652"),
        ("0.1 + 0.2", "0.3"),
        ("$1,250 × 2^3", "10000"),
        ("round(2.5) + max(1,200)", "203"),
        ("math.sqrt(16) =", "4"),
    ],
)
def test_calculator(expression, expected):
    assert calculator(expression) == expected


@pytest.mark.parametrize(
    "expression", ["1/0", "9**9**9", "factorial(10**6)", "open('a')", "'a' * 3", "(-8) ** 0.5", "(" * 999, "1+" * 2000]
)
def test_the_calculator_refuses(expression):
    with pytest.raises(ToolError):
        calculator(expression)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"0129+-*/^%(),.e\0", "99", "round(", "comb(", "log("]), max_size=12))
def test_any_expression_gives_a_number_or_a_reason(pieces):
    with suppress(ToolError):
        float(calculator("".join(pieces)))


def test_clock():
    before = datetime.now(UTC).replace(microsecond=0)
    tokyo, wrong = told(["clock:Asia/Tokyo"], call("clock"), call("clock", timezone="../Mars"))
    assert before <= datetime.fromisoformat(tokyo.text.split()[1]) <= datetime.now(UTC) and "+09:00" in tokyo.text
    assert wrong.is_error and "Unknown time zone" in wrong.text


def test_think_sees_the_goal_and_one_sub_task_and_is_counted():
    script = [call("calculator", expression="111 * 3"), call("think", task="Name it"), "Otter", "Done"]
    with ScriptedModel(script) as model:
        result = ReAct([calculator, think], model=model).run("Plan a café", limits=Limits(model_calls=9))
    assert "Plan a café" in model.prompts[2] and "Name it" in model.prompts[2] and "333" not in model.prompts[2]
    assert not model.requests[2].tools and model.requests[3].messages[-1].text == "Otter"
    assert result.usage.model_calls == 4


def test_every_tool_says_whether_it_only_reads():
    entries = [named(name) for name in NAMES]
    made = [each for entry in entries for each in ([entry] if isinstance(entry, Tool) else entry)]
    assert {each.name for each in made if each.read_only is False} == {
        "edit_file",
        "remember",
        "forget",
        "write_file",
        "run_python",
        "run_shell",
    }
    assert all(each.read_only is not None and each.description for each in made)


def test_settings_are_written_in_names_and_in_data(tmp_path):
    assert named("code:network=true:memory-mb=64") == code(network=True, memory_mb=64)
    assert named("web:search_url=http://localhost:88:results=2") == web(search_url="http://localhost:88", results=2)
    assert from_data(to_data(code(seconds=5, readable=["/data"]))) == code(seconds=5, readable=["/data"])
    assert from_data("docs:manuals", base=tmp_path).folder == str(tmp_path / "manuals")
    assert "hunter2" not in repr(code(env={"KEY": "hunter2"}))


@pytest.mark.parametrize(
    ("name", "advice"),
    [("fils", "Did you mean 'files'"), ("code:netwrk=true", "'network'"), ("calculator:fast", "no settings")],
)
def test_a_wrong_name_gets_advice(name, advice):
    with pytest.raises(ConfigError, match=advice):
        named(name)


def test_naming_the_tools_imports_nothing_heavy():
    script = """
import sys, patternry.tools as tools
[getattr(tools, name) for name in tools.__all__]
print({"mcp", "numpy", "trafilatura", "ddgs", "pypdf", "pydantic_monty"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_missing_extra_names_its_command(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    with pytest.raises(ConfigError, match="'tools' extra"):
        ReAct(["docs"], model=ScriptedModel([call("search_docs", query="a")])).run("Go", workspace=workspace)


@pytest.mark.parametrize("key", ["parameters", "input_schema", "inputSchema"])
def test_a_tool_from_a_definition_checks_its_arguments(key):
    schema = {"type": "dict", "properties": {"type": {"type": "tuple", "items": {"type": "float"}}}}
    made = from_schema({"type": "function", "function": {"name": "math.sum", key: schema}}, lambda type: sum(type))
    right, wrong = told([made], call("math.sum", type=[1, 2.5]), call("math.sum", type=["a"]))
    assert right.text == "3.5" and wrong.is_error and "type.0" in wrong.text


def test_a_wrong_definition_is_refused_at_once():
    deep = {}
    for _ in range(5000):
        deep = {"items": deep}
    for definition in ("a", {}, *({"name": "a", "parameters": schema} for schema in ({"type": "nmber"}, "{}", deep))):
        with pytest.raises(ConfigError):
            from_schema(definition, print)
