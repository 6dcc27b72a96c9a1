import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry.patterns.review.findings import PARTS, read_critique, read_response
from tests.patterns.review.helpers import APPROVE, BLOCKER

AS_DICT = dict(zip(PARTS, BLOCKER.split(" | "), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        f"- {BLOCKER}",
        f"1. {BLOCKER}\r\nVERDICT: REVISE\r\n",
        f"F1: {BLOCKER}",
        f"```\n{BLOCKER}\n```",
        BLOCKER.replace("BLOCKER", "**Blocker**"),
        BLOCKER.replace("BLOCKER |", "BLOCKER:"),
        f"| Severity | Category | Location | Root cause | Fix |\n|---|---|---|---|---|\n| {BLOCKER} |",
        f"<think>WARNING | a | b | c | d</think>Warnings: none\n{BLOCKER}",
        json.dumps({"findings": [AS_DICT]}),
        f"```json\n{json.dumps([AS_DICT], indent=2)}\n```",
        f"Here is my review.\n```json\n{json.dumps({'findings': [AS_DICT]}, indent=2)}\n```\n{APPROVE}",
    ],
)
def test_a_finding_is_read_however_it_is_dressed(text):
    critique = read_critique(text)
    assert [{part: getattr(finding, part) for part in PARTS} for finding in critique.findings] == [AS_DICT]
    assert critique.incomplete == []


@pytest.mark.parametrize(
    "line",
    [
        "BLOCKER | a | b | c",
        "BLOCKER | a |  | c | d",
        "WARNING | a | b | c | -",
        "WARNING: the sum is wrong",
        "CRITICAL | a | b | c | d",
        "correctness | a.py | wrong | mend",
        "Finding: BLOCKER | a | b",
        "Severity: BLOCKER",
        "There is a BLOCKER | a | b",
        "SEVERITY: BLOCKER | a | b | c",
    ],
)
def test_what_may_be_a_finding_is_never_passed_over(line):
    critique = read_critique(f"{line}\n{APPROVE}")
    assert (critique.findings, critique.incomplete) == ([], [line])


@pytest.mark.parametrize(
    ("text", "approves"),
    [
        ("APPROVE", True),
        ("No BLOCKER or WARNING was found.\n**Verdict:** Approved", True),
        ("I find no defects. VERDICT: APPROVE", True),
        ('{"verdict": "APPROVE", "findings": []}', True),
        ("I would not approve.", False),
        ("Approve only once it is fixed.", False),
        ('I cannot write "VERDICT: APPROVE" here.', False),
        (f"{APPROVE}\nVERDICT: REVISE", False),
    ],
)
def test_approval_has_to_be_clear(text, approves):
    critique = read_critique(text)
    assert (critique.approves, critique.incomplete) == (approves, [])


@pytest.mark.parametrize(
    ("text", "answer", "addressed"),
    [
        ("- **ADDRESSED:** f1 | a | b\r\n\r\n  Text.", "  Text.", {"F1": "a | b"}),
        ("Text.\nADDRESSED: F12 | so\n", "Text.", {"F12": "so"}),
        ("I have read it.\nADDRESSED: F1 | so\nText.", "Text.", {"F1": "so"}),
        ("\nAddressed: to the mayor\n", "\nAddressed: to the mayor\n", {}),
    ],
)
def test_an_executors_lines_are_taken_out_of_its_answer(text, answer, addressed):
    response = read_response(text)
    assert (response.answer, response.addressed) == (answer, addressed)


PIECES = ["BLOCKER", "WARNING", APPROVE, "ADDRESSED: F1", "|", " | x", "\n", "\r", " ", "*", "[", "{", "]", "}", '"']


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_can_be_read_and_a_finding_has_all_its_parts(text):
    read_response(text)
    assert all(getattr(finding, part) for finding in read_critique(text).findings for part in PARTS)


@pytest.mark.parametrize("piece", ["|", " ", "[", "* ", "ACKNOWLEDGED: ", "BLOCKER ", ". VERDICT"])
def test_a_long_repetitive_text_does_not_hang(piece):
    text = f"{piece * 50_000}\n{BLOCKER}"
    assert read_critique(text).findings[-1].text == BLOCKER
    assert read_response(text).answer.endswith(BLOCKER)
