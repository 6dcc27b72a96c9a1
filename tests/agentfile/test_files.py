import json
import shutil
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import Chain, ConfigError, Direct, Limits, ReAct, Reflection, Router, Vote, agentfile
from patternry.agentfile import Policy
from patternry.agentfile.catalog import pattern_names
from patternry.agentfile.source import AgentSource
from patternry.models.chat import ChatModel
from patternry.testing import FakeProvider, ScriptedModel, call

TOOLS = '''
from patternry import tool

@tool(approval=True)
def order(part: str) -> str:
    """Order a part."""
    return f"Ordered {part}."
'''


def load(folder, text, encoding="utf-8"):
    (folder / "agent.toml").write_bytes(text.encode(encoding))
    return agentfile.load(folder / "agent.toml")


@pytest.mark.parametrize("name", pattern_names())
def test_every_pattern_is_written_by_its_name(name):
    agent = agentfile.from_data({"pattern": name, "instructions": "Be brief."})
    assert agentfile.to_data(agent) == {"format": 1, "pattern": name, "instructions": "Be brief."}


texts = st.text(st.characters(codec="utf-8"), max_size=20)
leaves = st.builds(Direct, instructions=texts, description=texts, limits=st.sampled_from([None, Limits(usd=0.25)]))
agents = st.recursive(
    leaves | st.builds(ReAct, max_steps=st.integers(1, 99)),
    lambda inner: (
        st.builds(Vote, inner, st.integers(1, 9))
        | st.builds(Reflection, inner, st.none() | inner)
        | st.builds(Chain, st.lists(inner, min_size=1, max_size=3).map(tuple))
        | st.builds(Router, st.dictionaries(st.sampled_from(["pattern", "file", "a b"]), inner, min_size=1))
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=80)
@given(agents)
def test_any_nesting_and_any_text_come_back_the_same(agent):
    assert agentfile.from_data(tomllib.loads(agentfile.dumps(agent))) == agent


awkward = texts | st.text("\"\\\n\r\t\x7f '#=[]a", max_size=8)
values = st.recursive(
    awkward | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.dictionaries(awkward, values, max_size=4))
def test_our_toml_is_read_back_by_the_standard_library(data):
    assert tomllib.loads(agentfile.dumps(data)) == {"format": 1, **data}


def test_a_prompt_is_written_as_lines_and_members_as_tables():
    data = {"pattern": "supervisor", "instructions": 'Say "hi".\nThen go.', "members": [{"pattern": "direct"}]}
    assert agentfile.dumps(agentfile.from_data(data)) == (
        'format = 1\npattern = "supervisor"\ninstructions = """\nSay "hi".\nThen go."""\n\n'
        '[[members]]\npattern = "direct"\n'
    )


keys = st.sampled_from(["pattern", "agent", "tools", "limits", "model", "models", "prompts", "steps", "name", "usd"])
words = st.sampled_from(["vote", "chain", "react", "calculator", "", "x", "openai:x"])
junk = st.recursive(
    words | st.integers(-1, 3) | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(pattern_names()), st.dictionaries(keys, junk, max_size=2))
def test_any_data_gives_an_agent_or_a_config_error(pattern, data):
    try:
        agent = agentfile.from_data({**data, "pattern": pattern})
    except ConfigError:
        return
    assert agent.pattern == pattern


def test_agents_nest_as_deep_as_a_run_allows(tmp_path):
    agent = Direct()
    for _ in range(49):
        agent = Chain((agent,))
    agentfile.save(agent, tmp_path / "deep.toml")
    assert agentfile.load(tmp_path / "deep.toml") == agent


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ('pattern = "raect"', ["pattern", "Did you mean 'react'?"]),
        ('patern = "react"', ["Is 'patern' a misspelling"]),
        ('pattern = "react"\nmax_step = 3', ["max_step", "Did you mean 'max_steps'?"]),
        ('pattern = "react"\nmax_steps = "three"', ["max_steps", "a whole number"]),
        ('pattern = "react"\nmax_steps = 0', ["max_steps", "at least 1"]),
        ('pattern = "react"\nprotocol = "jsn"', ["protocol", "Did you mean 'json'?"]),
        ('pattern = "react"\ntools = ["calculater"]', ["tools[0]", "Did you mean 'calculator'?"]),
        ('pattern = "react"\ntools = ["t.py:ordr"]', ["tools[0]", "Did you mean 'order'?"]),
        ('pattern = "react"\ntools = ["none.py:f"]', ["tools[0]", "no file"]),
        ('pattern = "react"\nmodel = "opnai:x"', ["model", "Did you mean 'openai'?"]),
        ('pattern = "react"\nmodel = { name = "openai:x", api_key = "k" }', ["model", "api_key_env"]),
        ('pattern = "react"\nprompts = { closng = "x" }', ["Did you mean 'closing'?"]),
        ('pattern = "direct"\ntools = ["calculator"]', ["tools", "uses no tools"]),
        ('pattern = "chain"\n[[steps]]\npattern = "vote"\nlimits.usdd = 1', ["steps[0].limits.usdd", "'usd'?"]),
        ('pattern = "vote"\nagent = "agent.toml"', ["includes itself"]),
        ('format = 2\npattern = "react"', ["Upgrade"]),
        ("pattern = “react”", ["line 1", "straight quotes"]),
        ("pattern =\xa0'react'", ["line 1", "no-break spaces"]),
        ("a = " + "[" * 5000, ["nested too deeply"]),
        ("#" * 1_000_001, ["1,000,000 bytes"]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, parts):
    (tmp_path / "t.py").write_text(TOOLS)
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, text)
    assert [part for part in ["agent.toml", *parts] if part not in str(raised.value)] == []


def test_too_deep_a_nesting_is_refused():
    data = {"pattern": "direct"}
    for _ in range(1000):
        data = {"pattern": "vote", "agent": data}
    with pytest.raises(ConfigError, match="nested too deeply"):
        agentfile.from_data(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_and_people_write_them(tmp_path, encoding):
    text = 'Pattern = "ReAct"\r\nname = "Café"\r\nMax-Steps = 3\r\n'
    assert load(tmp_path, text, encoding) == ReAct(name="Café", max_steps=3)


def test_a_saved_file_moves_with_its_tools(tmp_path):
    (first := tmp_path / "first").mkdir()
    (first / "t.py").write_text(TOOLS)
    agentfile.save(load(first, 'pattern = "react"\ntools = ["t.py:order"]'), first / "out" / "saved.toml")
    shutil.move(first, tmp_path / "second")
    assert [tool.name for tool in agentfile.load(tmp_path / "second/out/saved.toml").tools] == ["order"]


def test_a_pattern_without_tools_of_its_own_lends_them():
    model = ScriptedModel([call("calculator", expression="6*7"), "Answer: 42"])
    agent = agentfile.from_data({"pattern": "vote", "samples": 1, "tools": ["calculator"]})
    assert agentfile.to_data(agent)["tools"] == ["calculator"]
    assert type(agent)(samples=1, tools=agent.tools, model=model).run("6*7?").usage.tool_calls == 1


def test_what_a_file_cannot_hold_is_refused_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "agent.toml").write_text("old")
    with pytest.raises(ConfigError, match=r"normalise.*top level"):
        agentfile.save(Vote(normalise=lambda answer: answer), path)
    with pytest.raises(ConfigError, match="never written"):
        agentfile.save(Direct(model=ChatModel("m", api_key="secret")), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "data",
    [
        {"pattern": "react", "tools": ["t.py:order"]},
        {"pattern": "react", "tools": ["files"]},
        {"pattern": "react", "tools": [{"name": "mcp", "command": "true"}]},
        {"pattern": "react", "model": "openai:other"},
        {"pattern": "react", "model": {"name": "openai:m", "max_tokens": 5}},
        {"pattern": "react", "output": "t.py:order"},
        {"pattern": "t.py:order"},
        {"pattern": "vote", "agent": "other.toml"},
        {"pattern": "vote", "normalise": {"python": "t.py:order"}},
        {"pattern": "review", "workspace": "."},
        {"pattern": "code-chat"},
        {"pattern": "reflexion", "tests": True},
    ],
    ids=json.dumps,
)
def test_a_policy_allows_only_what_it_lists(tmp_path, data):
    (tmp_path / "t.py").write_text("raise AssertionError('imported')")
    policy = Policy(tools=["calculator"], models=["openai:m"])
    allowed = {"pattern": "react", "tools": ["calculator"], "model": "openai:m"}
    assert agentfile.from_data(allowed, policy=policy).model == "openai:m"
    with pytest.raises(ConfigError, match=r"(?i)not allowed"):
        agentfile.from_data(data, folder=tmp_path, policy=policy)


def test_a_source_outlives_its_file_and_keeps_its_settings(tmp_path):
    load(tmp_path, 'pattern = "react"\nmax_steps = 2\nprompts.closing = "Stop."')
    changes = {"max_steps": 5, "prompts": {"repeated": "Again?"}}
    metadata = AgentSource(file="agent.toml", folder=str(tmp_path), settings=changes).metadata()
    (tmp_path / "agent.toml").unlink()
    rebuilt = AgentSource.from_metadata(json.loads(json.dumps(metadata))).build()
    assert rebuilt == ReAct(max_steps=5, prompts={"closing": "Stop.", "repeated": "Again?"})


def test_a_run_from_a_file_resumes_from_its_id_alone(tmp_path, monkeypatch):
    def patternry(*arguments, cwd):
        command = [sys.executable, "-m", "patternry", *arguments]
        return subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    (tmp_path / "t.py").write_text(TOOLS)
    load(tmp_path, 'pattern = "react"\nmodel = "openai:m"\ntools = ["t.py:order"]')
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("PATTERNRY_STORE", str(tmp_path / "runs.db"))
    with FakeProvider([call("order", part="chain"), lambda request: request.messages[-1].text]) as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        waiting = json.loads(patternry("run", "Order a chain", "--agent", "agent.toml", "--json", cwd=tmp_path).stdout)
        assert waiting["status"] == "waiting"
        patternry("approve", waiting["run_id"], cwd=elsewhere)
        assert patternry("resume", waiting["run_id"], cwd=elsewhere).stdout.strip() == "Ordered chain."
