import pytest

from patternry import ConfigError, Dialogue, Direct, Limits
from patternry.testing import ScriptedModel, call
from tests.patterns.teams.helpers import says, speakers


def test_two_agents_alternate_and_the_answer_is_written_from_all_that_they_said():
    teacher, student = says("teacher", "T1", "T2 TERMINATE"), says("student", "S1", "S2")
    writer = ScriptedModel(["The answer."])
    result = Dialogue([teacher, student], 2, models={"writer": writer}).run("Explain tides.")
    assert (result.status, result.text, speakers(result)) == ("done", "The answer.", ["teacher", "student"] * 2)
    assert "teacher: T1\nstudent: S1\nteacher: T2 TERMINATE\nstudent: S2" in writer.prompts[0]
    heard = [(message.role, message.text) for message in teacher.model.requests[1].messages]
    assert heard[:3] == [("user", "Explain tides."), ("assistant", "T1"), ("user", "student: S1")]


def test_default_members_get_the_instructions_and_their_roles_models():
    models = {role: ScriptedModel([role]) for role in ("first", "second", "writer")}
    assert Dialogue(rounds=1, models=models, instructions="Speak Norwegian.").run("Why?").text == "writer"
    assert all("Speak Norwegian." in model.prompts[0] for model in models.values())


def test_a_limit_leaves_a_call_for_the_answer():
    result = Dialogue(rounds=9, model=ScriptedModel(["T1", "S1", "So far."])).run("Why?", limits=Limits(model_calls=3))
    assert (result.status, result.text) == ("limit", "So far.")


@pytest.mark.parametrize("count", [1, 3])
def test_it_takes_exactly_two_members(count):
    with pytest.raises(ConfigError, match="two members"):
        Dialogue([Direct()] * count)


def test_default_members_get_the_reworded_prompts_of_the_runtime():
    model = ScriptedModel([call("unoffered"), "T1", "S1", "The answer."])
    Dialogue(rounds=1, model=model, prompts={"ask_again": "Once more: {problem}"}).run("Why?")
    assert "Once more: " in model.prompts[1]
