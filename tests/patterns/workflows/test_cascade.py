import pytest

from patternry import (
    Cascade,
    Checked,
    ConfigError,
    Direct,
    Limits,
    MemoryStore,
    ModelError,
    ReAct,
    agentfile,
    replay,
    tool,
)
from patternry.testing import ScriptedModel, call
from tests.patterns.workflows.helpers import says, silent


def broken(text):
    raise ValueError("No luck.")


def cut_short(text):
    def dig() -> str:
        """Dig."""
        return "Clay."

    return ReAct([dig], max_steps=1, model=ScriptedModel(lambda request: call("dig") if request.tools else text))


@pytest.mark.parametrize(
    ("replies", "agree", "ran", "settled_by"),
    [
        (["Answer: $1,200", "The answer is 1200.", "9"], 2, 2, "agreement"),
        (["1", "2", "1.0", "9"], 2, 3, "agreement"),
        (["1", "1", "2", "1", "9"], 3, 4, "agreement"),
        (["1", "2"], 1, 1, "agreement"),
        (["1", "2", "3"], 2, 3, "last"),
        (["1", "1", "3"], 3, 3, "last"),
        (['{"reasoning": "Add.", "answer": "7"}', '{"answer": 7, "reasoning": "Count."}', "9"], 2, 2, "agreement"),
        (['{"answer": "yes", "city": "Oslo"}', '{"answer": "yes", "city": "Rome"}', "9"], 2, 3, "last"),
    ],
)
def test_it_stops_when_enough_agree_and_else_the_last_answer_stands(replies, agree, ran, settled_by):
    result = Cascade([says(reply) for reply in replies], agree).run("Which?")
    assert (result.status, result.text, result.usage.model_calls) == ("done", replies[ran - 1], ran)
    assert result.state["settled_by"] == settled_by


def test_a_later_step_sees_only_the_task():
    last = says("Oslo")
    Cascade([says("Bergen"), last], accept=lambda answer: (answer == "Oslo", "Not the capital.")).run("Which?")
    assert last.model.prompts == ["Which?"]


def test_replies_without_an_answer_do_not_agree():
    assert Cascade([says("No idea."), says("No idea."), says("7")], normalise="number").run("Which?").text == "7"


def test_by_default_the_stronger_model_settles_a_contradiction():
    agent = Cascade(model=ScriptedModel(["Answer: 1", "Answer: 2"]), models={"stronger": ScriptedModel(["Answer: 3"])})
    assert agent.run("Which?").text == "Answer: 3"


def test_a_check_accepts_a_step_at_once_and_agreement_still_counts():
    assert Cascade([says("7"), Direct(model=silent())], accept=str.isdigit).run("Which?").state["settled_by"] == "check"
    assert Cascade([says("x"), says("x"), says("7")], accept=str.isdigit).run("Which?").text == "x"
    assert Cascade([says("x"), says("x"), says("7")], None, accept=str.isdigit).run("Which?").text == "7"


@pytest.mark.parametrize(
    ("steps", "fields", "status", "text"),
    [
        ([str.upper, str.lower], {"accept": str.isdigit, "agree": None}, "needs_human", "go"),
        ([str.upper, broken], {}, "needs_human", "GO"),
        ([str.upper, lambda text: ""], {}, "needs_human", "GO"),
        ([broken, Checked(str.lower, [lambda text: "No."]), str.upper], {}, "done", "GO"),
        ([str.upper, cut_short("Clay")], {}, "limit", "Clay"),
        ([cut_short("Clay"), cut_short("Clay"), str.upper], {}, "limit", "Clay"),
        ([lambda text: "Clay", cut_short("Clay"), str.upper], {}, "done", "Clay"),
    ],
)
def test_the_status_says_what_the_answer_rests_on(steps, fields, status, text):
    result = Cascade(steps, **fields).run("Go")
    assert (result.status, result.text) == (status, text)


def test_when_every_provider_fails_it_is_an_error():
    with pytest.raises(ModelError):
        Cascade([says(ModelError("Down.")), says(ModelError("Down."))]).run("Which?")


def test_a_limit_keeps_the_latest_answer_and_a_resume_goes_on():
    store, agent = MemoryStore(), Cascade([says("1"), says("2"), says("3")])
    stopped = agent.run("Which?", store=store, limits=Limits(model_calls=2))
    assert (stopped.status, stopped.text) == ("limit", "2")
    assert agent.resume(stopped.run_id, store=store, limits=Limits(model_calls=3)).text == "3"


def test_it_waits_for_a_person_and_checks_no_answer_twice():
    checked = []

    @tool(approval=True)
    def look() -> str:
        """Look it up."""
        return "7"

    def is_number(answer):
        checked.append(answer)
        return answer.isdigit()

    steps = [says("x"), ReAct([look], model=ScriptedModel([call("look"), "7"]))]
    store, agent = MemoryStore(), Cascade(steps, accept=is_number)
    waiting = agent.run("Which?", store=store)
    assert agent.resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: True}).text == "7"
    assert replay(agent, waiting.run_id, store=store).text == "7"
    assert checked == ["x", "7"]


def test_it_is_written_to_a_file_and_read_back(tmp_path):
    agent = Cascade((Direct(model="openai:a"), ReAct(model="openai:b")), 3, "number")
    agentfile.save(agent, tmp_path / "agent.toml")
    assert agentfile.load(tmp_path / "agent.toml") == agent


@pytest.mark.parametrize(
    "fields", [{"steps": Direct()}, {"steps": [7]}, {"agree": 0}, {"agree": None}, {"accept": "x"}, {"normalise": "x"}]
)
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        Cascade(**fields)
