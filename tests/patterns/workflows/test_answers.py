import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry.patterns.common.answers import by_answer, by_number


@pytest.mark.parametrize(
    "texts",
    [
        ["Oslo", "oslo.", "**Oslo**", ' "OSLO" ', "Hm.\nFinal answer: Oslo", "I think the answer is Oslo."],
        ["1200", "1,200", "$1,200.00", "#### 1200", "A: 1200", "\\boxed{1200}", "Answer:\n1200\n\nAnything else?"],
        ["-0.5", "−.50"],
        ["(B)", "b", "Answer: B)"],
        ['{"a": 1, "b": 2}', '{"b":2,"a":1}'],
        ["café", "cafe\u0301"],
    ],
)
def test_these_are_one_answer(texts):
    assert len(set(map(by_answer, texts))) == 1


def test_these_are_all_different():
    texts = ["5", "-5", "0.5", "50", "5%", "1/5", "5 kg", "5 g", "1,5", "15", "C", "C++", "C#", "yes", "not yes"]
    assert len(set(map(by_answer, texts))) == len(texts)


@pytest.mark.parametrize(
    ("text", "number"),
    [("3 + 4 makes 7 bells.", "7"), ("Answer: 7 bells in 2 boxes", "7"), ("It costs $1,050.50", "1050.5"), ("?", None)],
)
def test_the_number_in_an_answer(text, number):
    assert by_number(text) == number


PIECES = ["Answer:", "\\boxed{", "}", "{", "[", "]", "1", ",", ".", "-", "$", "\n", " ", "*", '"', "A:", "é"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_can_be_normalised(text):
    assert isinstance(by_answer(text), str)
    assert (number := by_number(text)) is None or by_number(number) == number


@pytest.mark.parametrize("piece", ["\\boxed{", "1,", " ", "\n ", "[", "answer: "])
def test_a_long_repetitive_text_does_not_hang(piece):
    assert by_number(piece * 20_000 + "\nAnswer: 7") == by_answer(piece * 20_000 + "\nAnswer: 7") == "7"
