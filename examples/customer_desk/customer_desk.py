"""A bike shop's customer desk. Code owns the flow, and each model has one bounded step."""

import os
import re

from patternry import Desk, ReAct, ToolError, tool

ORDERS = {
    1041: {"item": "saddle", "list_price": 55, "paid": 44, "status": "delivered"},
    1042: {"item": "chain", "list_price": 20, "paid": 20, "status": "shipped, due on Friday"},
}
CARD_NUMBER = re.compile(r"\b\d(?:[ -]?\d){12,18}\b")


def find(order: int) -> dict:
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    return ORDERS[order]


@tool(read_only=True)
def track(order: int) -> str:
    """Where an order is."""
    return "The {item} is {status}.".format(**find(order))


@tool(read_only=True)
def return_terms(order: int) -> str:
    """The terms for sending an order back."""
    return "Free return within 30 days. The refund is {list_price} euros.".format(**find(order))


@tool(read_only=True)
def payment(order: int) -> str:
    """What was paid for an order."""
    return "{paid} euros were paid, and no refund can be higher.".format(**find(order))


def hide_card_numbers(message: str) -> str:
    return CARD_NUMBER.sub("[card number]", message)


def choose(labels: list[str]) -> list[str]:
    """The returns helper knows only list prices, so it never answers without billing."""
    wanted = ["billing", *labels] if "returns" in labels else labels
    return [label for label in wanted if label != "other"]


def promises_nothing(answer: str) -> str | None:
    return "Do not guarantee anything." if "guarantee" in answer.lower() else None


def sign(answer: str) -> str:
    return f"{answer}\n\nThe Spoke Shop"


desk = Desk(
    helpers={
        "delivery": ReAct([track], description="Where an order is, and when it arrives."),
        "returns": ReAct([return_terms], description="Sending an order back."),
        "billing": ReAct([payment], description="What was paid."),
    },
    clean=hide_card_numbers,
    choose=choose,
    figures=["refund"],
    settle=["billing", "returns"],
    rules=[promises_nothing],
    judge="It is polite, and it states only what the helpers found.",
    stronger=os.environ.get("STRONGER_MODEL"),
    fallback="Sorry, I cannot answer that reliably. Please ask at the counter.",
    render=sign,
)
