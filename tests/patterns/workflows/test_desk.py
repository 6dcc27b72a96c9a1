import itertools
import re

import pytest

from patternry import Autonomous, ConfigError, Desk, ModelError, ReAct, Task
from patternry.patterns.workflows.checked import FALLBACK
from patternry.testing import ScriptedModel, call
from tests.patterns.workflows.helpers import meeting, says, watch


def report(answer, **figures):
    return {"answer": answer, "figures": figures}


def listed(answer, **figures):
    """The form that a model is asked for when the desk names no figures."""
    return {"answer": answer, "figures": [{"name": name, "value": value} for name, value in figures.items()]}


def desk(helpers, *replies, **fields):
    """Asks every helper, and has no judge."""
    fields = {"classifier": lambda text: list(helpers), "judge": False, **fields}
    return Desk(helpers, model=ScriptedModel(replies), **fields)


def test_the_whole_flow():
    reply = meeting(2)
    helpers = {
        "orders": says(reply(listed("It left on Monday."))),
        "hours": says(),
        "returns": says(reply(listed("Free."))),
    }
    script = [{"topics": ["returns", "orders"]}, "It left on Monday; returns are free.", {"verdict": "PASS"}]
    with ScriptedModel(script) as model:
        result, said = watch(Desk(helpers, render=lambda text: f"Hello! {text}", model=model), "Where is it?")
    assert result.text == "".join(said["text"]) == "Hello! It left on Monday; returns are free."
    assert result.state["helpers"] == ["returns", "orders"]
    assert "returns: Free.\norders: It left on Monday." in model.prompts[1]
    assert "It left on Monday." in model.prompts[2], "the judge needs the facts too"


def test_no_model_sees_the_message_or_the_history_before_it_is_cleaned():
    helpers = {"a": says(listed("ok")), "b": says()}
    agent = desk(helpers, "a", "Done.", "PASS", classifier=None, judge=True, clean=lambda t: re.sub(r"\d{4}", "#", t))
    agent.run(
        Task("  Card\u202e 12\u200b34,\t\x1bplease\n\n\n\nbye ", history=[("user", "PIN 9876"), ("assistant", "No.")])
    )
    for prompt in agent.model.prompts + helpers["a"].model.prompts:
        assert "Card #, please\n\nbye" in prompt and "PIN #" in prompt
        assert "9876" not in prompt and "1234" not in prompt


def test_a_message_that_is_too_long_is_cut_with_a_warning():
    heard = []
    _, said = watch(desk({"a": lambda text: heard.append(text) or "ok"}, "Done.", max_input=200), "word " * 999)
    assert len(heard[0]) < 300
    assert "max_input=200" in said["warning"][0]


def test_a_message_with_nothing_in_it_costs_no_call():
    result = desk({"a": says()}).run("\u200b")
    assert (result.status, result.text, result.usage.model_calls) == ("needs_human", FALLBACK, 0)


@pytest.mark.parametrize(
    "fields", [{}, {"choose": lambda labels: list("aabcde")}, {"classifier": says("a, b, c, d, e")}]
)
def test_at_most_three_helpers_run(fields):
    result = desk(dict.fromkeys("abcde", str.upper), "Done.", **fields).run("Help.")
    assert list(result.state["reports"]) == ["a", "b", "c"]


def test_code_can_turn_labels_into_helpers():
    agent = desk(
        {"a": says(), "b": str.upper},
        "Done.",
        classifier=lambda text: "angry",
        choose=lambda labels: {"angry": "b"}[labels[0]],
    )
    assert agent.run("Grr.").state["helpers"] == ["b"]


def test_a_message_for_no_helper_goes_to_the_default_or_to_a_person():
    assert desk({"a": says()}, classifier=lambda text: "other").run("Hi.").status == "needs_human"
    assert desk({"a": says(), "default": str.upper}, "Hi.", classifier=lambda text: "other").run("Hi.").status == "done"


def test_each_helper_has_its_own_tools_and_eight_rounds_at_most():
    numbers = itertools.count()

    def dig(depth: int) -> str:
        """Dig."""
        return "deeper"

    def peek() -> str:
        """Peek."""

    digger = ScriptedModel(lambda request: call("dig", depth=next(numbers)) if request.tools else listed("No gold."))
    peeker = ScriptedModel([listed("Nothing.")])
    helpers = {"a": ReAct([dig], max_steps=50, model=digger), "b": ReAct([peek], model=peeker)}
    result = desk(helpers, "Sorry.").run("Gold?")
    assert (result.status, result.usage.tool_calls) == ("limit", 8)
    assert result.state["reports"]["a"]["answer"] == "No gold."
    assert [[tool.name for tool in model.requests[0].tools] for model in (digger, peeker)] == [["dig"], ["peek"]]


def test_the_bound_on_rounds_holds_for_other_loops_too():
    numbers = itertools.count()

    def dig(depth: int) -> int:
        """Dig."""
        return depth

    model = ScriptedModel(
        lambda request: {"thoughts": {"text": "On."}, "tool": {"name": "dig", "args": {"depth": next(numbers)}}}
    )
    assert desk({"a": Autonomous([dig], model=model)}, "Sorry.").run("Gold?").usage.tool_calls == 8


def test_a_failed_helper_leaves_a_gap_and_all_failing_is_an_error():
    agent = desk({"a": str.upper, "b": int}, "Half.")
    assert list(agent.run("Help.").state["missing"]) == ["b"]
    assert "b: (no result)" in agent.model.prompts[0]
    with pytest.raises(ModelError) as caught:
        desk({"a": says(ModelError("down", status=401))}).run("Help.")
    assert caught.value.result.text == FALLBACK


DISAGREEING = {
    "sales": lambda text: report("You get $80.", refund=80, days="3"),
    "billing": lambda text: report("You get $65.", Refund="$65.00", days=3.0),
}


@pytest.mark.parametrize(("settle", "refund"), [(["billing"], "$65.00"), (lambda name, values: values["sales"], 80)])
def test_code_settles_conflicting_figures_by_the_rule_given(settle, refund):
    agent = desk(DISAGREEING, f"You get {refund}.", settle=settle)
    result = agent.run("Refund?")
    assert result.state["figures"] == {"refund": refund, "days": "3"}
    assert [conflict["figure"] for conflict in result.state["conflicts"]] == ["refund"]
    assert result.status == "done"
    assert "These figures are final" in agent.model.prompts[0]


def test_a_conflict_with_no_rule_is_not_left_to_a_model():
    result = desk(DISAGREEING).run("Refund?")
    assert (result.status, result.text) == ("needs_human", FALLBACK)
    assert "refund" in result.reason


def test_a_reply_with_an_overruled_figure_is_blocked_and_the_helpers_do_not_run_again():
    stronger = ScriptedModel(["You get $65."])
    helpers = {"sales": says(listed("$80", refund=80)), "billing": says(listed("$65", refund=65))}
    result, said = watch(desk(helpers, "You get $80.", settle=["billing"], stronger=stronger), "Refund?")
    assert result.text == "".join(said["text"]) == "You get $65."
    assert "refund is 65" in stronger.requests[0].messages[-1].text


def test_helpers_are_told_the_names_of_the_figures():
    helper = says(report("ok"))
    desk({"a": helper}, "Done.", figures=["refund", "days"]).run("Help.")
    assert "refund, days" in helper.model.prompts[0]
    assert list(helper.model.requests[0].schema["properties"]["figures"]["properties"]) == ["refund", "days"]


@pytest.mark.parametrize("nothing", [None, "", "N/A"])
def test_a_figure_that_a_helper_does_not_know_is_no_conflict(nothing):
    helpers = {"a": says(report("ok", **{"due date": nothing})), "b": says(report("ok", **{"due date": "3 May"}))}
    assert desk(helpers, "Done.", figures=["due date"]).run("When?").state["figures"] == {"due_date": "3 May"}


def test_a_reply_that_echoes_the_helpers_notes_is_blocked():
    result = desk({"a": str.upper}, lambda request: f"{request.messages[1].text}\n\nHello.").run("Hi.")
    assert (result.status, result.text) == ("needs_human", FALLBACK)


def test_a_blocked_reply_is_not_rendered():
    result = desk({"a": str.upper}, "Rude.", rules=[lambda text: "No."], render=pytest.fail).run("Hi.")
    assert (result.status, result.text) == ("needs_human", FALLBACK)


@pytest.mark.parametrize(
    "fields",
    [
        {"settle": ["nobody"]},
        {"settle": "a"},
        {"figures": "refund"},
        {"figures": ['"']},
        {"clean": "yes"},
        {"max_input": 0},
    ],
)
def test_wrong_fields_are_refused(fields):
    with pytest.raises(ConfigError):
        Desk({"a": str.upper}, **fields)


def test_a_small_classifier_lists_each_question_before_its_topics():
    parts = [{"question": "Where?", "topic": "orders"}, {"question": "Free?", "topic": "returns"}]
    model = ScriptedModel(
        [{"what_is_asked": parts, "topics": ["orders", "returns"]}, "Gone; free."], native_tools=False
    )
    helpers = {"orders": says(listed("Gone.")), "hours": says(), "returns": says(listed("Free."))}
    assert Desk(helpers, judge=False, model=model).run("Where? Free?").state["helpers"] == ["orders", "returns"]
    assert model.requests[0].schema["properties"]["what_is_asked"]["items"]["required"] == ["question", "topic"]
