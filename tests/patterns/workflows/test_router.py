import pytest

from patternry import ConfigError, Router
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import says, silent, watch

ROUTES = {name: (lambda text, name=name: f"{name} got {text}") for name in ("billing", "billing-eu", "repairs")}


@pytest.mark.parametrize(
    ("reply", "route"),
    [
        ({"route": "repairs"}, "repairs"),
        ('```json\n{"route": "Repairs"}\n```', "repairs"),
        ("**billing**", "billing"),
        ("Route: billing-eu.", "billing-eu"),
        ("['repairs']", "repairs"),
        ("<think>billing or billing-eu?</think>repairs", "repairs"),
    ],
)
def test_the_label_picks_the_route(reply, route):
    result = Router(ROUTES, model=ScriptedModel([reply])).run("help")
    assert (result.text, result.state["route"]) == (f"{route} got help", route)


def test_the_model_is_offered_the_routes_and_its_reply_is_not_the_answer():
    model = ScriptedModel([{"route": "repairs"}])
    _, said = watch(Router({"repairs": says("Bring it in.", description="Broken bikes.")}, model=model), "help")
    assert "- repairs: Broken bikes." in model.prompts[0]
    assert model.requests[0].schema["properties"]["route"]["enum"] == ["repairs", "other"]
    assert "".join(said["text"]) == "Bring it in."


def test_an_ambiguous_label_is_asked_for_again():
    with ScriptedModel(["billing or repairs", "repairs"]) as model:
        assert Router(ROUTES, model=model).run("help").state["route"] == "repairs"


@pytest.mark.parametrize("replies", [["other"], ["weather"] * 3])
def test_what_fits_no_route_takes_the_default(replies):
    assert Router(ROUTES, default="repairs", model=ScriptedModel(replies)).run("help").text == "repairs got help"


@pytest.mark.parametrize(
    ("label", "text"), [("REPAIRS", "repairs got hi"), ("x", "HI"), (None, "HI"), ("[" * 200, "HI")]
)
def test_a_function_can_classify(label, text):
    assert Router(ROUTES, lambda text: label, str.upper, model=silent()).run("hi").text == text


def test_an_agent_can_classify():
    assert Router(ROUTES, says("I would say repairs."), model=silent()).run("hi").text == "repairs got hi"


def test_with_no_default_the_route_of_that_name_or_else_one_call_answers():
    assert Router({**ROUTES, "default": str.upper}, lambda text: "x").run("hi").text == "HI"
    assert Router(ROUTES, lambda text: "x", model=ScriptedModel(["Hello."])).run("hi").text == "Hello."


def test_a_default_that_is_no_route_is_refused():
    with pytest.raises(ConfigError, match="repairs"):
        Router(ROUTES, default="repair")
