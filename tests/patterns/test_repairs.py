"""Restating an answer in its output type shows no hidden task, and gets round no rule."""

from dataclasses import dataclass

import pytest

from patternry import Chain, Checked, Desk, Direct, Review, Router
from patternry.testing import ScriptedModel

TASK = "Refund card 4111."


@dataclass
class Note:
    note: str


def hide(text):
    return text.replace("4111", "****")


def no_promise(answer):
    return "It makes a promise." if "promise" in str(answer) else None


def desk(**fields):
    return Desk({"only": lambda text: "It is refunded."}, judge=False, clean=hide, **fields)


@pytest.mark.parametrize(
    ("build", "first"),
    [
        (lambda **fields: desk(render=lambda text: "Refunded.", **fields), {"note": "Refunded."}),
        (lambda **fields: Chain([hide, Direct()], **fields), "Refunded."),
        (lambda **fields: Chain([Direct(model=ScriptedModel(["Refund it."])), Direct()], **fields), "Refunded."),
        (lambda **fields: Router([desk()], lambda text: "desk", **fields), "Refunded."),
    ],
    ids=["desk", "chain", "chain-of-models", "around-a-desk"],
)
def test_a_hidden_task_stays_hidden(build, first):
    with ScriptedModel([first, {"note": "Restated."}]) as model:
        result = build(model=model, output=Note).run(TASK)
    assert (result.status, result.output) == ("done", Note("Restated."))
    assert "4111" not in "".join(model.prompts)


def test_a_task_that_a_model_has_seen_helps_the_repair():
    with ScriptedModel(["Refunded.", {"note": "Restated."}]) as model:
        Router([Direct()], lambda text: "direct", model=model, output=Note).run(TASK)
    assert TASK in model.prompts[1]


@pytest.mark.parametrize(
    ("build", "first"),
    [
        (lambda **fields: desk(rules=[no_promise], render=lambda text: "Refunded.", **fields), [{"note": "Done."}]),
        (lambda **fields: Chain([hide], [no_promise], **fields), []),
        (lambda **fields: Checked(hide, [no_promise], **fields), []),
        (lambda **fields: Review(hide, lambda brief: "APPROVE", rules=[no_promise], **fields), []),
    ],
    ids=["desk", "chain", "checked", "review"],
)
@pytest.mark.parametrize(("restated", "status"), [("I promise.", "needs_human"), ("Fine.", "done")])
def test_a_restated_answer_has_to_pass_the_rules(build, first, restated, status):
    with ScriptedModel([*first, {"note": restated}]) as model:
        result = build(model=model, output=Note).run(TASK)
    assert result.status == status
    assert (restated in result.text) == (status == "done")
