"""`--budget`."""

import pytest

from patternry import Budget, ConfigError, Limits
from patternry.cli.budgets import parse_budget
from patternry.testing import FakeProvider
from tests.support import patternry


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("acme:usd=5,per=day", Budget("acme", Limits(usd=5), "day")),
        ("team:eu: model-calls = 3, Tokens=1_000", Budget("team:eu", Limits(model_calls=3, tokens=1000))),
    ],
)
def test_a_budget_has_a_name_limits_and_perhaps_a_period(text, budget):
    assert parse_budget(text) == budget


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("5", "a name and its limits"),
        ("usd=5", "a name and its limits"),
        ("acme:usd=1,50", "a name and its limits"),
        ("acme:per=day", "needs a limit"),
        ("acme:usd=5,usd=6", "given twice"),
        ("acme:usd=nan", "finite"),
        ("acme:tokens=1.5", "whole number"),
        ("acme:dollars=5", "dollars"),
        ("acme:usd=5,per=week", "week"),
    ],
)
def test_a_wrong_budget_is_refused(text, problem):
    with pytest.raises(ConfigError, match=problem):
        parse_budget(text)


def test_runs_share_it_and_one_that_met_it_goes_on_under_a_higher_one(tmp_path):
    with FakeProvider(["one", "two"]) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"}
        first = patternry("run", "A", "--budget", "acme:model_calls=1", cwd=tmp_path, env=env)
        second = patternry("run", "B", "--budget", "acme:model_calls=1", "--run-id", "b", cwd=tmp_path, env=env)
        resumed = patternry("resume", "b", "--budget", "acme:model_calls=2", cwd=tmp_path, env=env)
    assert [(done.returncode, done.stdout) for done in (first, second, resumed)] == [
        (0, "one\n"),
        (3, ""),
        (0, "two\n"),
    ]
    assert "budget 'acme'" in second.stderr
