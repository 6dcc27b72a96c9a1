"""The readers of fences, the stop word, decisions and commands, on generated and on very long replies."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry.core.parsing.replies import Unreadable
from patternry.patterns.common.fences import Block, find_blocks
from patternry.patterns.teams.commands import THOUGHTS, read_command
from patternry.patterns.teams.decisions import read_decision
from patternry.patterns.teams.stop_word import split_stop_word

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
NAMES = ["Writer", "Writer-2", "Dr. Ana María"]
MARKS = ["```", "~~~", "python", "\n", "\r\n", " ", "#", "TERMINATE", "not", "SELECTED:", "TASK:", "ANSWER:", "NEEDS:"]
MARKS += [
    "{",
    "}",
    "[",
    "]",
    '"',
    ":",
    ",",
    '"tool"',
    '"name"',
    '"args"',
    '"selected"',
    '"answer"',
    "null",
    "1",
    *NAMES,
]
noise = st.lists(st.sampled_from(MARKS) | st.text(max_size=3), max_size=30).map("".join)
lines = st.from_regex(r"[a-zé(][a-z0-9 =()\"'{}]{0,20}[a-z)]", fullmatch=True)
passages = st.lists(lines, min_size=1, max_size=3).map("\n".join)


@seeded
@given(
    st.lists(st.tuples(lines, st.sampled_from(["python", "sh", ""]), passages), max_size=4),
    st.sampled_from(["```", "````", "~~~"]),
    st.sampled_from(["", " ", "\t"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_blocks_found_are_the_blocks_written(parts, fence, gap, newline):
    message = "".join(f"{prose}\n{fence}{gap}{tag}{gap}\n{code}\n{fence}{gap}\n" for prose, tag, code in parts)
    assert find_blocks(message.replace("\n", newline)) == [Block(tag, code) for _, tag, code in parts]


@seeded
@given(st.sampled_from(NAMES), passages, st.permutations(range(3)), st.sampled_from(["{}:", "**{}:**", "- {}:"]))
def test_a_decision_reads_the_same_as_labels_and_as_json(name, task, order, style):
    fields = [("SELECTED", name), ("TASK", task), ("REASONING", "It is next.")]
    labelled = "\n".join(f"{style.format(fields[place][0])} {fields[place][1]}" for place in order)
    decision = read_decision(labelled, NAMES, 0)
    assert (decision.selected, decision.text) == (name, task)
    assert read_decision(json.dumps(dict(fields)), NAMES, 0) == decision


@seeded
@given(noise)
def test_any_reply_is_read_or_refused(text):
    kept, ends = split_stop_word(text)
    assert text.startswith(kept)
    assert ends == (kept != text.rstrip())
    assert all(block.code for block in find_blocks(text))
    with suppress(Unreadable):
        decision = read_decision(text, NAMES, 1)
        assert decision.text
        assert decision.selected in (*NAMES, None)
        assert decision.needs in ((), (1,))
    with suppress(Unreadable):
        assert tuple(read_command(text).thoughts) == THOUGHTS


@pytest.mark.parametrize("piece", ["`", " ", "```\n", "Task: x\n", "*TERMINATE", "{}", "not "])
def test_a_reply_of_a_million_characters_is_read(piece):
    """A reader that took quadratic time would need hours."""
    filler = piece * (1_000_000 // len(piece))
    assert read_decision(f"ANSWER: a{filler}z", NAMES, 0).text == f"a{filler}z"
    assert split_stop_word(f"~~~sh\na{filler}z\n~~~\nTERMINATE") == (f"~~~sh\na{filler}z\n~~~", True)
    assert all(block.code for block in find_blocks(f"{filler}`z"))
    assert read_command(f'{filler}\n{{"tool": "think"}}').call.name == "think"


def test_json_that_is_nested_too_deeply_is_refused():
    for read in (read_command, lambda text: read_decision(text, NAMES, 0)):
        with pytest.raises(Unreadable, match="100 levels"):
            read("[" * 101)
