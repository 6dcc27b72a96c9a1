import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import ConfigError, Direct
from patternry.evals import Case, Judge, compare, load_cases
from patternry.evals.scoring.choosing import choose_scorer
from patternry.patterns.common.answers import final_number
from patternry.testing import ScriptedModel
from tests.support import program, shared_data

OPTIONS = "Which?\n(A) a red hen\n(B) a blue jay\n(C) a crow"


def scored(scorer, answer, expected, task=OPTIONS):
    (run,) = compare([(task, expected)], [Direct(model=ScriptedModel([answer]))], scorer=scorer).runs()
    return run


@pytest.mark.parametrize(
    ("scorer", "answer", "expected", "score"),
    [
        ("exact", " **Paris.**", "paris", 1),
        ("exact", "It is on the Seine.\nAnswer: Paris", "Paris", 1),
        ("exact", "Not Paris", "Paris", 0),
        ("exact", "NYC", ["New York", "NYC"], 1),
        ("exact", ".5", "5", 0),
        ("exact", "-5", "5", 0),
        ("exact", '```json\n{"b": 2, "a": 1}\n```', {"a": 1, "b": 2}, 1),
        ("number", "3 + 4 makes $1,234.50.", "1234.5", 1),
        ("number", "The answer is 18, after 3 days.", "She has 9 * 2.\n#### 18", 1),
        ("number", "<think>7</think>\\boxed{\\frac{1}{2}}", 0.5, 1),
        ("number", "It falls to −3", "-3", 1),
        ("number", "It is 3", "-3", 0),
        ("number", "0", 0, 1),
        ("number", "-2", "2-", 1),
        (None, "It is -2.5", "－２．５", 1),
        ("number", "180", "18", 0),
        ("number", "10000001", "10000000", 0),
        ("number", "No idea", "18", 0),
        *(
            (scorer, answer, expected, score)
            for scorer in (None, "exact", "number")
            for answer, expected, score in [
                ("2.5 million", "2500000", 1),
                ("three", "3", 1),
                ("Answer: two hundred and forty-one", "241", 1),
                ("two thirds", "2", 0),
                ("I do not know which one", "1", 0),
                ("\\sqrt{8}", "2\\sqrt{2}", 1),
                ("So it is $\\boxed{\\dfrac{\\sqrt2}{2}}$.", "1/√2", 1),
                ("Answer: \\frac{\\pi}{2}", "0.5\\pi", 1),
                ("\\sqrt[3]{16}", "2^{4/3}", 1),
                ("2\\sqrt{3}", "2\\sqrt{2}", 0),
                ("\\boxed{2\\sqrt{3}}", "2", 0),
                ("\\boxed{9^{9^{9^{9}}}}", "2\\sqrt{2}", 0),
                ("Answer: \\sqrt{", "2\\sqrt{2}", 0),
                ("Answer: 2\\frac{1}{2}", "5/2", 1),
            ]
        ),
        ("number", "The answer is 8 values of $\\sqrt{x}$.", "8", 1),
        ("number", "\\boxed{5 \\text{ m}^2}", "5", 1),
        ("number", "Answer: \\sqrt{8} metres", "2\\sqrt{2}", 1),
        ("exact", "1.10", "1.1", 0),
        ("number", "There are three apples.", "3", 1),
        ("number", "2.5 million", "2.5", 0),
        ("choice", "**C** is right", "C", 1),
        ("choice", "**C** is wrong", "C", 0),
        ("choice", "(B)", "B", 1),
        ("choice", "A blue jay, I think.", "(B)", 1),
        ("choice", "(A) is wrong, so the answer is (B).", "(B)", 1),
        ("choice", "(A) or (B)", "(B)", 0),
        ("choice", "B", "a blue jay", 1),
        ("choice", "No, yes would be odd.", "no", 1),
        ("choice", "I do not know", "no", 0),
        ("choice", "True and False is False", False, 1),
        ("f1", "the Eiffel Tower", "Eiffel tower in Paris", 2 / 3),
        ("f1", "London", "Paris", 0),
        ("contains", "I would say PARIS, France", "Paris", 1),
        ("contains", "It is 142.", "42", 0),
    ],
)
def test_text_scorers(scorer, answer, expected, score):
    assert scored(scorer, answer, expected).score == pytest.approx(score)


def test_a_letter_in_bold_is_the_choice_even_if_the_task_lists_no_options():
    assert scored(None, "I think that **C** is right.", "C", task="Which?").correct


def test_a_task_that_speaks_of_millions_may_expect_their_count():
    assert scored("number", "2.5 million", "2.5", task="How many millions?").correct


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(["\\sqrt", "\\frac", "\\pi", "\\", *"{}[]()^9.-√ ,x"])).map("".join))
async def test_any_formula_is_scored(formula):
    case = Case("Which?", "7\\sqrt{11}")
    assert (await choose_scorer("number", [case]).score(f"Answer: {formula}", case, None)).score == 0


@pytest.mark.parametrize(
    ("answers", "name"),
    [(["1", "2.5"], "number"), (["(A)", "(B)"], "choice"), (["yes", "No"], "choice"), (["Lima", "007"], "exact")],
)
def test_the_scorer_is_guessed_from_the_answers(answers, name):
    assert choose_scorer(None, [Case("task", answer) for answer in answers]).name == name


@pytest.mark.parametrize("stray", ["n/a", "NaN", "inf", "#DIV/0!", "#N/A", "-"])
def test_a_missing_value_among_few_numbers_is_named_and_does_not_change_the_scorer(stray):
    with pytest.raises(ConfigError, match="in line 3 is not one number"):
        choose_scorer(None, [Case("task", "1"), Case("task", stray, place="line 3"), Case("task", "2.5")])
    assert choose_scorer(None, [Case("task", stray), Case("task", "Lima")]).name == "exact"
    assert choose_scorer(None, [Case("task", stray)]).name == "exact"


@pytest.mark.parametrize(
    ("scorer", "expected", "cause"),
    [
        ("nubmer", "1", "Did you mean 'number'"),
        ("number", "one", "not one number"),
        ("number", "1,5", "--decimal"),
        (None, "(2)", "Brackets"),
        ("exact", None, "--answer-column"),
        ("tests", "print(1)", "assert nothing"),
        (lambda: 1, "1", "must take"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_any_call(scorer, expected, cause):
    with pytest.raises(ConfigError, match=cause):
        compare([("task", expected)], [Direct(model=ScriptedModel([]))], scorer=scorer)


def test_a_stray_cell_among_numbers_is_named():
    with pytest.raises(ConfigError, match="'n/a' in item 5"):
        compare([("task", answer) for answer in (1, 2, 3, 4, "n/a")], [Direct(model=ScriptedModel([]))])


def test_a_function_may_be_async_take_the_case_and_give_feedback():
    async def by_length(answer, expected, case):
        return len(answer) / len(expected), case.id

    run = scored(by_length, "ab", "abcd")
    assert (run.score, run.correct, run.feedback) == (0.5, False, "1")
    with pytest.raises(ConfigError, match="from 0 to 1"):
        scored(lambda answer: 7, "a", "a")


def test_a_judge_sees_the_reference_and_is_charged_to_the_budget_alone():
    judge = ScriptedModel([{"reason": "Same city.", "verdict": "right"}])
    report = compare([("Capital?", "Paris")], [Direct(model=ScriptedModel(["Lutetia"]))], scorer=Judge(judge))
    assert (report["direct"].correct, report["direct"].model_calls, report.spent.model_calls) == (1, 1, 2)
    assert "Paris" in judge.prompts[0]


def test_a_judge_without_a_verdict_invents_none_and_is_asked_again(tmp_path):
    agent = Direct(model=ScriptedModel(["Paris"]))
    for reply, correct in (("Hmm.", 0), ("right", 1)):
        judge = Judge(ScriptedModel(lambda _, reply=reply: reply))
        report = compare([("Capital?", "Paris")], [agent], scorer=judge, folder=tmp_path)
        assert report["direct"].correct == correct
        assert any("no verdict" in note for note in report.notes) == (not correct)


@pytest.mark.parametrize(
    ("answer", "correct"),
    [
        ("Here:\n```python\ndef add(a, b):\n    return a + b\n```", True),
        ("def add(a, b):\n    return a - b", False),
        ("import os\nos._exit(0)", False),
    ],
)
def test_tests_run_in_the_sandbox(answer, correct):
    program("bwrap")
    assert scored(None, answer, "assert add(1, 2) == 3").correct is correct


def test_humaneval_is_scored_as_it_comes():
    program("bwrap")
    cases = load_cases(shared_data("humaneval/HumanEval.jsonl.gz"))[:3]
    solutions = {case.text: case.row["canonical_solution"] for case in cases}
    agents = {
        "canonical": Direct(model=ScriptedModel(lambda r: r.messages[-1].text + solutions[r.messages[-1].text])),
        "empty": Direct(model=ScriptedModel(lambda _: "pass")),
    }
    assert [candidate.correct for candidate in compare(cases, agents).candidates] == [3, 0]


def test_gsm8k_agrees_with_every_published_label():
    path = shared_data("gsm8k/model_solutions.jsonl")
    rows = {row["question"]: row for row in map(json.loads, path.read_text().splitlines())}
    names = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"]
    models = [ScriptedModel(lambda r, n=name: rows[r.messages[-1].text][n]["solution"], name=name) for name in names]
    report = compare(path, {model.name: Direct(model=model) for model in models})
    assert [(row.correct, row.cases) for row in report.candidates] == [(146, 660), (266, 660), (225, 660), (371, 660)]
    assert sum(run.correct == rows[run.task][run.candidate]["is_correct"] for run in report.runs()) == 4 * 660
    assert report.recommended == "175b_verification"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text("0123456789.,-/e {}\\#:\nanswer", max_size=30), st.integers(-(10**12), 10**12))
def test_a_marked_number_is_found_after_any_text(text, number):
    final_number(text)
    assert final_number(f"{text}\nAnswer: {number:,}") == number


@pytest.mark.parametrize("piece", ["1,", "answer ", "(A) ", "\\boxed{", " ", "<think>", "9", "\n"])
@pytest.mark.parametrize("scorer", ["number", "choice", "f1"])
async def test_long_repetitive_answers_are_scored(scorer, piece):
    case = Case(OPTIONS, "7" if scorer == "number" else "B")
    assert (await choose_scorer(scorer, [case]).score(piece * 30_000, case, None)).score == 0
