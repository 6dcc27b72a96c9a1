import re

import pytest

from patternry import Chain, ConfigError, Direct, Limits, ModelError, Vote
from patternry.evals import tune
from patternry.testing import ScriptedModel
from tests.evals.helpers import doubles, number_in

CASES = doubles(60)


def student(helped=lambda n: True):
    """Right on a quarter of the cases, and on those that are `helped` once it is told to multiply."""

    def respond(request):
        n, told = number_in(request), any("Multiply" in message.text for message in request.messages)
        return f"Answer: {2 * n if (helped(n) if told else n % 4 == 0) else -1}"

    return ScriptedModel(respond)


def teacher(*prompts):
    left = list(prompts)

    def respond(request):
        if request.schema is None:
            return "It forgot to multiply."
        return {"prompt": left.pop(0) if len(left) > 1 else left[0]}

    return ScriptedModel(respond, name="teacher")


def numbers(tuning, part):
    return {int(case) - 1 for case in tuning.split[part]}


@pytest.mark.parametrize("method", ["feedback", "opro"])
def test_a_better_prompt_is_kept_and_the_optimiser_sees_only_training_cases(method):
    optimizer = teacher("Try harder.", "Multiply by two.")
    tuning = tune(CASES, Direct(model=student()), method=method, optimizer=optimizer)
    assert [attempt.verdict for attempt in tuning.attempts] == ["no better in training", "kept"]
    assert tuning.agent.instructions == tuning.prompts["instructions"] == "Multiply by two."
    assert (tuning.after.correct, tuning.change.measurable) == (18, True)
    assert tuning.before.correct == sum(n % 4 == 0 for n in numbers(tuning, "test"))
    assert sorted(n for part in tuning.split for n in numbers(tuning, part)) == list(range(60))
    shown = {int(n) for n in re.findall(r"Double (\d+)", "".join(optimizer.prompts))}
    assert shown
    assert shown <= numbers(tuning, "training")
    if method == "opro":
        assert re.search(r"Prompt: Try harder\.\nScore: \d+", optimizer.prompts[-1])
    else:
        assert "Its answer: Answer: -1" in optimizer.prompts[0]
        assert "It forgot to multiply." in optimizer.prompts[1]


def test_a_prompt_that_only_fits_the_training_cases_is_dropped_and_no_change_is_reported():
    training = numbers(tune(CASES, Direct(model=student()), optimizer=teacher("x"), rounds=1), "training")
    agent = Direct(model=student(training.__contains__))
    tuning = tune(CASES, agent, optimizer=teacher("Multiply."), rounds=1)
    assert (tuning.attempts[0].verdict, tuning.agent, tuning.prompts) == ("no better in validation", agent, {})
    assert (tuning.change.difference, tuning.change.cases) == (0, 18)
    assert tuning.verdict.startswith("No change")


def test_a_loss_on_the_test_cases_is_reported_and_does_not_steer_the_choice():
    test = numbers(tune(CASES, Direct(model=student()), optimizer=teacher("x"), rounds=1), "test")
    tuning = tune(CASES, Direct(model=student(lambda n: n not in test)), optimizer=teacher("Multiply."))
    assert (tuning.agent.instructions, tuning.after.correct) == ("Multiply.", 0)
    assert tuning.change.difference < 0


def test_a_step_that_runs_use_is_tuned_and_keeps_its_placeholders():
    optimizer = teacher("Try harder.", "Multiply.", "{task} Multiply. {answer}", "{task} Multiply.")
    tuning = tune(CASES, Vote(samples=1, model=student()), optimizer=optimizer)
    assert tuning.prompts == tuning.agent.prompts == {"sample": "{task} Multiply."}


def test_a_workers_prompt_is_named_by_its_path():
    agent = Chain([Direct(name="only")], model=student())
    tuning = tune(CASES, agent, prompts="steps.0.instructions", optimizer=teacher("Multiply."))
    assert tuning.agent.steps == [Direct(name="only", instructions="Multiply.")]


def test_the_budget_keeps_enough_back_for_the_test():
    agent = Direct(model=student(lambda n: n % 3))
    optimizer = teacher("Multiply.", *(f"Multiply, version {n}." for n in range(50)))
    tuning = tune(CASES, agent, optimizer=optimizer, rounds=50, limits=Limits(model_calls=130))
    assert len(agent.model.requests) + len(optimizer.requests) == tuning.spent.model_calls <= 130
    assert (tuning.status, tuning.after.cases, tuning.prompts) == ("limit", 18, {"instructions": "Multiply."})
    assert "model_calls=130" in tuning.notes[0]


def test_an_optimiser_that_never_answers_is_a_failure_not_a_finding():
    tuning = tune(CASES, Direct(model=student()), optimizer=ScriptedModel(lambda _: ModelError("No key.", status=401)))
    assert (tuning.status, "No key." in tuning.notes[0]) == ("failed", True)


def test_it_resumes_without_paying_again(tmp_path):
    first, again = (tune(CASES, Direct(model=student()), optimizer=teacher("Multiply."), folder=tmp_path) for _ in "12")
    assert (again.attempts, again.after, again.spent.model_calls) == (first.attempts, first.after, 0)


def test_a_task_that_comes_twice_stays_on_one_side_of_the_split():
    tuning = tune(doubles(10) * 2, Direct(model=student()), optimizer=teacher("x"), rounds=1)
    assert sum(len({n % 10 for n in numbers(tuning, part)}) for part in tuning.split) == 10


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        (doubles(2), {}, "at least 3"),
        (CASES, {"prompts": "instruction"}, "Did you mean 'instructions'"),
        (CASES, {"method": "oprah"}, "Did you mean 'opro'"),
        (CASES, {"split": (1, 0, 1)}, "three shares"),
    ],
)
def test_wrong_usage_says_what_to_do(cases, options, cause):
    with pytest.raises(ConfigError, match=cause):
        tune(cases, Direct(model=ScriptedModel([])), **options)
