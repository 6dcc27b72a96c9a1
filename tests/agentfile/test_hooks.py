"""Hooks, instructions that are a function, and tools' marks in agent files."""

import re
import tomllib

import pytest

from patternry import ConfigError, Direct, Quarantine, ReAct, Redact, agentfile
from patternry.agentfile import Policy
from patternry.agentfile.source import AgentSource
from patternry.testing import ScriptedModel, call

CODE = '''
from patternry import Hook, Redact

class Shout(Hook):
    def after_run(self, text, run):
        return text.upper()

class Sign(Hook):
    def __init__(self, name):
        self.name = name

    def after_run(self, text, run):
        return f"{text} {self.name}"

signed = Sign("Ana")
house = [Sign("and"), Sign("Sam"), Redact("hunter2")]

def greet(run):
    return f"You serve {run.user}."

def never(call, run):
    return False

def look(part: str) -> str:
    """Look a part up."""
    return "Found."
'''
MARKS = {"cache": True, "inline": True, "untrusted": True, "outbound": True}
OFFERED = Policy(tools=["calculator", "files"])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "desk.py").write_text(CODE)
    return tmp_path


def echo():
    return ScriptedModel(lambda request: " ".join(message.text for message in request.messages))


def test_they_load_work_and_are_saved_as_they_were_written(folder):
    text = r"""format = 1
pattern = "direct"
instructions = { python = "desk.py:greet" }  # by name
hooks = [
    { name = "redact", patterns = ['\b\d{4}\b'] },
    "quarantine",
    { name = "quarantine", allow = "desk.py:never" },
    "desk.py:Shout",
    "desk.py:signed",
    "desk.py:house",
]
"""
    (folder / "agent.toml").write_text(text)
    agent = agentfile.load(folder / "agent.toml")
    assert agentfile.to_data(agent, folder=folder) == tomllib.loads(text)
    agentfile.save(agent, folder / "copy.toml")
    assert (folder / "copy.toml").read_text() == text
    answer = Direct(model=echo(), instructions=agent.instructions, hooks=agent.hooks).run("Pin 1234", user="bo").text
    assert answer.lower() == "you serve bo. pin [redacted] ana and sam" and answer.startswith("YOU")


@pytest.mark.parametrize("words", ["desk.py:greet", "Explain desk.py:greet", "os:getcwd"])
def test_instructions_that_look_like_a_reference_stay_text(folder, words):
    for policy in (None, OFFERED):
        agent = agentfile.from_data({"pattern": "direct", "instructions": words}, folder=folder, policy=policy)
        assert agent.instructions == agentfile.to_data(agent)["instructions"] == words


def test_a_patterns_flags_are_saved():
    agent = Direct(hooks=[Redact(re.compile("secret", re.I), "(?i)token")])
    [redact] = agentfile.from_data(tomllib.loads(agentfile.dumps(agent))).hooks
    assert redact("SECRET Token") == "[redacted] [redacted]"


def test_a_run_keeps_no_copy_of_a_file_that_lists_what_to_redact(folder):
    (folder / "agent.toml").write_text('pattern = "direct"\nhooks = [{ name = "redact", patterns = ["hunter[0-9]"] }]')
    assert "hunter" not in repr(AgentSource(file=folder / "agent.toml").metadata()).replace(str(folder), "")


@pytest.mark.parametrize("entry", [{"tool": "desk.py:look"}, {"tool": "clock"}, {"name": "files", "max_mb": 1}])
def test_a_tools_marks_are_read_and_written(folder, entry):
    agent = agentfile.from_data({"pattern": "react", "tools": [entry | MARKS]}, folder=folder)
    again = agentfile.from_data(tomllib.loads(agentfile.dumps(agent, folder=folder)), folder=folder)
    for [tools] in (agent.tools, again.tools):
        assert [{name: getattr(tool, name) for name in MARKS} for tool in tools] == [MARKS] * max(len(tools), 1)


def test_guards_need_no_trust(tmp_path):
    patterns = [r"\b(?:\d{4}[ -]?){3}\d{4}\b", r"(?i)[\w.+-]{1,64}@[\w.-]{1,100}", "cat|dog"]
    data = {
        "format": 1,
        "pattern": "react",
        "hooks": [{"name": "redact", "patterns": patterns}, "quarantine"],
        "tools": [{"tool": "calculator", "untrusted": True, "outbound": True}],
    }
    agent = agentfile.from_data(data, policy=OFFERED)
    assert agentfile.to_data(agent) == data and agent.hooks == (Redact(*patterns), Quarantine())
    model = ScriptedModel([call("calculator", expression="1"), call("calculator", expression="2")])
    assert ReAct(agent.tools, hooks=agent.hooks, model=model).run("Count").status == "waiting"


@pytest.mark.parametrize(
    "settings",
    [
        {"hooks": ["desk.py:Shout"]},
        {"hooks": [{"python": "desk.py:signed"}]},
        {"hooks": [{"name": "quarantine", "allow": "desk.py:never"}]},
        {"instructions": {"python": "desk.py:greet"}},
        *({"tools": [{"tool": "calculator", **mark}]} for mark in ({"untrusted": False}, {"inline": True})),
        *(
            {"hooks": [{"name": "redact", "patterns": [slow]}]}
            for slow in ("(a+)+b", "a{2,}", "(a|a){30}b", "a?" * 30 + "b", "(a{1,9}){9}b", "(?x) a +", "a{99999}")
        ),
    ],
)
def test_code_liberties_and_slow_patterns_do(folder, settings):
    data = {"pattern": "react", **settings}
    with pytest.raises(ConfigError, match="Not allowed here"):
        agentfile.from_data(data, folder=folder, policy=OFFERED)
    assert agentfile.from_data(data, folder=folder).pattern == "react"


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("quarantin", "Did you mean 'quarantine'"),
        ("redact", "needs patterns"),
        ({"name": "redact", "pattern": ["a"]}, "Did you mean 'patterns'"),
        ({"name": "redact", "patterns": ["("]}, "regular expressions"),
        ({"name": "redact", "patterns": ["\bpin\b"]}, "single quotes"),
        ("desk.py:Sign", "needs arguments"),
        ("desk.py:greet", "is no Hook"),
        (5, "A hook is"),
    ],
)
def test_a_wrong_hook_is_named(folder, entry, problem):
    with pytest.raises(ConfigError, match=rf"hooks\[0\]: .*{problem}"):
        agentfile.from_data({"pattern": "direct", "hooks": [entry]}, folder=folder)
