import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry.core.parsing import replies as reading

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.text(), JSON, max_size=3)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@seeded
@given(OBJECTS, st.sampled_from(["{}", 'He said "go": {} OK?', "```json\n{}\n```", "<think>[1, {{</think>{}"]))
def test_an_object_is_found_whatever_surrounds_it(value, wrapper):
    assert reading.read_object(wrapper.format(json.dumps(value))) == value


@seeded
@given(OBJECTS, st.data())
def test_arguments_cut_off_anywhere_are_never_completed(value, data):
    text = json.dumps(value)
    assert reading.read_arguments(text[: data.draw(st.integers(1, len(text) - 1))])[1]


@seeded
@given(st.text(alphabet="{}[]\"':,\\ \n1a*-.<>/think"))
def test_noise_is_read_or_refused_but_never_crashes(text):
    for read in (reading.read_object, reading.read_list, lambda t: reading.read_choice(t, ["a", "a-1"])):
        with suppress(reading.Unreadable):
            assert isinstance(read(text), dict | list | str)


@pytest.mark.parametrize("unit", ["{", "[", '"', "{'a'}", "\n", " ", "*", "<think>", "\\", "a:", "1. "])
def test_a_megabyte_of_one_thing_does_not_hang(unit):
    text = unit * (1_000_000 // len(unit))
    assert reading.read_arguments(text)[0] == {}
    assert set(reading.read_labels(text, ["a"])) <= {"a"}


@pytest.mark.parametrize(
    "text",
    [
        "Final Answer: 7",
        "**final answer:** 7",
        "**FINAL_ANSWER**: 7",
        "### Final Answer: 7",
        "2. Final answer 2: 7\r\n",
    ],
)
def test_labels_ignore_markdown_case_and_numbers(text):
    assert reading.read_labels(text, ["Answer", "Final Answer"]) == {"Final Answer": "7"}
