import pytest

from patternry import ConfigError, Direct, Limits, Reflection
from patternry.testing import ScriptedModel


def revise(critique):
    return {"critique": critique, "verdict": "revise"}


def test_the_writer_and_the_critic_see_every_earlier_draft_with_its_critique():
    with ScriptedModel(
        ["alpha", revise("too short"), "beta", revise("too dull"), "gamma", "VERDICT: approve"]
    ) as model:
        result = Reflection(model=model).run("Write.")
    assert result.text == "gamma"
    for prompt in model.prompts[-2:]:
        assert all(part in prompt for part in ("alpha", "too short", "beta", "too dull"))
    assert [draft["approved"] for draft in result.state["drafts"]] == [False, False, True]


@pytest.mark.parametrize(
    ("critique", "approves"),
    [
        ("It is incomplete and inaccurate.", False),
        ("Excellent, accurate and complete.", False),
        ("I cannot approve this.", False),
        ("Verdict: not approved", False),
        ("Nothing is wrong, missing or unclear.\n\n**Verdict:** Approved.", True),
        ("APPROVE", True),
        ('```json\n{"Verdict": "approve"}\n```', True),
    ],
)
def test_only_an_explicit_verdict_stops_it(critique, approves):
    result = Reflection(rounds=1, model=ScriptedModel(["first", critique, "second"])).run("Write.")
    assert result.text == ("first" if approves else "second")


def test_no_rounds_means_no_critique():
    with ScriptedModel(["only"]) as model:
        assert Reflection(rounds=0, model=model).run("Write.").text == "only"


def test_any_agent_or_function_can_write_or_criticise():
    writer = Direct(model=ScriptedModel(["long-winded", "pithy"]))
    result = Reflection(writer, lambda prompt: "APPROVE" if "pithy" in prompt else "Shorten it.").run("Write.")
    assert (result.text, result.state["drafts"][0]["critique"]) == ("pithy", "Shorten it.")


def test_a_limit_leaves_the_latest_draft():
    agent = Reflection(model=ScriptedModel(["first", revise("more"), "second"]))
    result = agent.run("Write.", limits=Limits(model_calls=3))
    assert (result.status, result.text) == ("limit", "second")


@pytest.mark.parametrize("fields", [{"rounds": -1}, {"writer": "someone"}, {"critic": Direct}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        Reflection(**fields)
