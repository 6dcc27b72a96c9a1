"""Saving keeps what a person wrote around the settings."""

import tomllib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import Direct, Limits, agentfile
from patternry.agentfile.layout import to_toml
from patternry.evals import compare, tune
from patternry.testing import ScriptedModel
from tests.evals.helpers import doubles

STUDENT = """
from patternry.testing import ScriptedModel
from tests.evals.helpers import number_in

student = ScriptedModel(lambda request: str(2 * number_in(request) if "Multiply" in request.messages[0].text else -1))
"""

TEAM = """\
# The parts desk.
instructions = 'Be brief.'  # the owner's words
pattern = "supervisor"
format = 1

# Agreed with finance.
[limits]
usd = 0.50  # a run

[[members]]  # first in line
name = "clerk"
pattern = "react"
max_steps = 8  # the default, for now
tools = [
    "calculator",  # for totals
    "files",  # for the ledger
]

[[members]]
# Only when asked.
name = "writer"
pattern = "direct"
"""


def saved(folder, change, text=TEAM, to="team.toml"):
    (folder / "team.toml").write_bytes(text.encode())
    agent = change(agentfile.load(folder / "team.toml"))
    agentfile.save(agent, folder / to)
    assert agentfile.load(folder / to) == agent
    return (folder / to).read_bytes().decode()


@pytest.mark.parametrize("to", ["team.toml", "copy.toml"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_unchanged_agent_is_saved_as_it_was_written(tmp_path, newline, to):
    text = TEAM.replace("\n", newline)
    assert saved(tmp_path, lambda agent: agent, text, to) == text


def test_only_the_changed_values_change(tmp_path):
    text = saved(tmp_path, lambda agent: replace(agent, instructions="Be kind.", limits=Limits(usd=2.5)))
    assert text == TEAM.replace("'Be brief.'", '"Be kind."').replace("0.50", "2.5")


def test_a_comment_stays_with_its_own_entry(tmp_path):
    def change(agent):
        clerk, writer = agent.members
        return replace(agent, members=(Direct(name="greeter"), replace(clerk, tools=clerk.tools[1:]), writer))

    text = saved(tmp_path, change)
    assert '[[members]]  # first in line\nname = "clerk"' in text
    assert '"files",  # for the ledger' in text and "for totals" not in text


def test_a_setting_that_returns_to_its_default_is_not_kept(tmp_path):
    text = saved(tmp_path, lambda agent: replace(agent, instructions="", limits=None))
    assert "# The parts desk." in text and "Be brief" not in text and "usd" not in text


@pytest.mark.parametrize("content", [b"pattern = = 1", b"\xff\x00\xfe"])
def test_a_broken_file_is_replaced(tmp_path, content):
    (tmp_path / "a.toml").write_bytes(content)
    agentfile.save(Direct(), tmp_path / "a.toml")
    assert (tmp_path / "a.toml").read_text() == 'format = 1\npattern = "direct"\n'


def test_saving_does_not_run_the_file_that_it_replaces(tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "a.toml").write_text('# Mine.\npattern = "code.py:Mine"\n')
    agentfile.save(Direct(), tmp_path / "a.toml")
    assert (tmp_path / "a.toml").read_text().startswith('# Mine.\npattern = "direct"\n')
    assert not (tmp_path / "ran").exists()


names = st.sampled_from(["a", "b", "name", "\x1b"])
values = st.recursive(
    st.sampled_from(["x", 'two\r\n"lines"', "\x1b", 1, True, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=8,
)
tables = st.dictionaries(names, values, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(tables, tables)
def test_any_change_gives_the_new_data_under_the_old_comment(old, new):
    text = to_toml(new, like=f"# Mine.\n{to_toml(old)}")
    assert tomllib.loads(text) == new
    assert text.startswith("# Mine.\n")


@pytest.mark.parametrize(
    "old",
    [
        "limits.usd = 1\nname = 'a'\nlimits.tokens = 5\n",
        "limits = { usd = 1, tokens = 5 }\n",
        "[limits.per_tool]\nx = 1\n[prompts]\na = 'b'\n[limits]\nusd = 1\n",
        "limits = false\nmembers = ['direct']\n[prompts]\na = 'b'",
    ],
)
def test_every_way_to_write_a_table_is_revised(old):
    new = {"limits": {"usd": 2, "per_tool": {"y": 2}}, "prompts": {"a": "b\nc"}, "members": [{"a": 1}], "format": 1}
    text = to_toml(new, like=f"# Mine.\n{old}")
    assert tomllib.loads(text) == new
    assert text.startswith("# Mine.\n")


def test_a_tuned_agent_and_a_winner_keep_the_comments_of_their_file(tmp_path):
    text = '# Doubles numbers.\ninstructions = "Add."  # to be tuned\npattern = "direct"\nformat = 1\n'
    (tmp_path / "a.toml").write_text(text)
    (tmp_path / "m.py").write_text(STUDENT)
    model, optimizer = f"{tmp_path / 'm.py'}:student", ScriptedModel(lambda request: {"prompt": "Multiply."})
    tune(doubles(30), tmp_path / "a.toml", model=model, optimizer=optimizer, method="opro").save(tmp_path)
    compare(doubles(4), [tmp_path / "tuned.toml"], models=[model]).save(tmp_path)
    for name in ("tuned.toml", "winner.toml"):
        assert (tmp_path / name).read_text() == text.replace("Add.", "Multiply.") + 'model = "m.py:student"\n'
