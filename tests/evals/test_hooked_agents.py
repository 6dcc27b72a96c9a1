"""Comparing and tuning agents that have hooks, or instructions that are a function."""

import pytest

from patternry import ConfigError, Direct, Hook, Redact, Reflection
from patternry.evals import compare, tune
from patternry.testing import ScriptedModel
from tests.evals.helpers import doubles
from tests.evals.test_tune import student, teacher


def be_brief(run):
    return "Be brief."


class Say(Hook):
    def __init__(self, answer):
        self.answer = answer

    def after_run(self, text, run):
        return self.answer


@pytest.mark.parametrize("hooks", [(Redact("x"), Redact("7")), (Say("7"), Say("8"))])
def test_stored_runs_are_not_reused_for_a_hook_with_other_settings(tmp_path, hooks):
    agents = [Direct(model=ScriptedModel(lambda _: "7"), instructions=be_brief, hooks=[hook]) for hook in hooks]
    reports = [compare([("Say seven.", "7")], [agent], folder=tmp_path) for agent in agents]
    assert [report.candidates[0].accuracy for report in reports] == [1, 0]


def test_tuning_keeps_the_hooks_and_hides_their_matches_from_the_optimiser():
    cases, optimizer = [(f"{task} Key: hunter2", answer) for task, answer in doubles(30)], teacher("Multiply by two.")
    tuning = tune(cases, Direct(model=student(), hooks=[Redact("hunter2")]), optimizer=optimizer)
    assert (tuning.agent.instructions, tuning.agent.hooks) == ("Multiply by two.", [Redact("hunter2")])
    assert "Key: [redacted]" in optimizer.prompts[0] and "hunter2" not in repr(optimizer.requests)


def test_a_function_is_kept_while_the_other_prompts_are_tuned():
    agent = Reflection(model=ScriptedModel(lambda _: "7"), instructions=be_brief, rounds=1)
    tuning = tune(doubles(30), agent, optimizer=teacher("Multiply."), rounds=2)
    assert tuning.agent.instructions is be_brief and "are a function" in " ".join(tuning.notes)
    assert tuning.attempts and {attempt.prompt for attempt in tuning.attempts} <= agent.default_prompts.keys()


def test_asking_to_rewrite_a_function_spends_nothing():
    agent = Direct(model=student(), instructions=be_brief)
    with pytest.raises(ConfigError, match="are a function"):
        tune(doubles(30), agent, prompts="instructions")
    assert not agent.model.requests
