"""Whatever a model writes, a reader gives a value or says what is wrong with it."""

from contextlib import suppress
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_patterns._bridge.plans import read_nodes, read_requests
from patternry import tool
from patternry.core.parsing.replies import Unreadable
from patternry.patterns.common.outlines import read_steps
from patternry.patterns.common.verdicts import read_critique, read_grade
from patternry.patterns.planning.call_syntax import DOLLAR, EVIDENCE, PlanReader
from patternry.patterns.planning.citations import Bibliography
from patternry.patterns.planning.sources import Source, read_sources
from patternry.patterns.planning.storm import read_sections

TOOLS = {"f": tool(lambda x: x, name="f")}
READERS = {
    "numbered": lambda text: PlanReader(TOOLS, DOLLAR).whole(text),
    "evidence": lambda text: PlanReader(TOOLS, EVIDENCE).whole(text),
    "nodes": partial(read_nodes, tools=TOOLS),
    "requests": partial(read_requests, tools=TOOLS),
    "steps": read_steps,
    "sections": read_sections,
    "critique": read_critique,
    "grade": read_grade,
    "sources": partial(read_sources, fallback_title="t"),
    "citations": lambda text: Bibliography("", checks_support=True).check(
        text, [Source("t", "https://a.example", "x")]
    ),
}
PIECES = [
    *("\n1. f(", "\n#E1 = f[", "\nNODE: n1", "\nSOLVER: a", "\nTOOL: f", "\nARGS: ", "\nPARAMS: ", "\nScore: "),
    *(
        '{"calls": [',
        '{"tool": ',
        "Source: ",
        "https://",
        "$1",
        "#n1",
        "x=",
        "**",
        "```",
        "[1](",
        *"\n ()[]{}\"'\\,-/01#\0",
    ),
]


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(text=st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_reply_is_read_or_refused(read, text):
    with suppress(Unreadable):
        assert read(text) is not None


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    value=st.recursive(
        st.none() | st.booleans() | st.integers(-(2**60), 2**60) | st.text("ab ,()[]'\"\\\n=é"),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("pq"), inner),
        max_leaves=6,
    )
)
def test_a_planned_call_keeps_its_arguments(value):
    assert PlanReader(TOOLS, DOLLAR).line(f"1. f(x={value!r})").arguments == {"x": value}
