"""A typed value is the one that the model meant, or the model is asked again."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, TypedDict

import msgspec
import pydantic
import pytest
from annotated_types import Gt, Interval, Len, MultipleOf
from pydantic import BaseModel, Field

from patternry import ConfigError, Direct, ToolContext, tool
from patternry.testing import ScriptedModel

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pandas import DataFrame


@dataclass
class Order:
    part: str = "none"
    unit_count: int = 0


@dataclass
class Basket:
    orders: list[Order] = field(default_factory=list)


class Aliased(BaseModel, populate_by_name=True):
    unit_count: int = Field(0, alias="unitCount")


@dataclass
class Tree:
    size: Annotated[int, Field(ge=1, description="How big")]
    children: "list[Tree]" = field(default_factory=list)


class Stock(TypedDict):
    count: Annotated[int, Gt(0)]
    note: NotRequired[Annotated[str, Len(1, 3)]]


class Label(msgspec.Struct, rename="camel"):
    short_name: Annotated[str, Field(pattern="^[a-z]+$")]


def read(kind, *replies):
    result = Direct(output=kind, model=ScriptedModel(list(replies))).run("Which?")
    return result.output, result.usage.model_calls


@pytest.mark.parametrize(
    ("kind", "reply", "value"),
    [
        (float, ".5", 0.5),
        (float, "**-.5**.", -0.5),
        (float | None, ".25", 0.25),
        (Decimal, ".5", Decimal("0.5")),
        (Literal[".py", "py"], ".py", ".py"),
        (Order, '{"result": {"part": "chain", "unit_count": 2}}', Order("chain", 2)),
        (Order | None, '{"result": {"part": "chain"}}', Order("chain")),
        (Order, 'For {"type": "object"} I give {"part": "chain"}', Order("chain")),
        (Order, '{"part": "chain"}, so {"part": "chain", "unit_count": 0}', Order("chain")),
        (Order, '{"part": "chain", "why": "worn"}', Order("chain")),
        (Order, "{}", Order()),
        (Aliased, '{"unit_count": 2}', Aliased(unit_count=2)),
        (list[int], "It is [7].", [7]),
        (list[int], "[]", []),
    ],
)
def test_a_reply_with_one_meaning_is_read(kind, reply, value):
    assert read(kind, reply) == (value, 1)


@pytest.mark.parametrize(
    ("kind", "reply", "again", "value"),
    [
        (list[int], "By [1], they are [2, 3, 5]", "[2, 3, 5]", [2, 3, 5]),
        (list[int], "By [1], they are 2, 3 and 5", "[2, 3, 5]", [2, 3, 5]),
        (list[str], "- [ ] oil\n- [ ] chain", '["oil"]', ["oil"]),
        (int, '{"answer": 3}, no: {"answer": 4}', "4", 4),
        (int, ".5", "1", 1),
        (float, "NaN", "1", 1.0),
        (Order, '{"part": "bell"} or {"part": "chain"}', '{"part": "chain"}', Order("chain")),
        (Order, "part: bell\npart: chain", "part: chain", Order("chain")),
        (Order, '{"error": "no idea"}', '{"part": "chain"}', Order("chain")),
        (Order, '{"part": "a", "UnitCount": 2}', '{"unit_count": 2}', Order(unit_count=2)),
        (Order, '{"part": "a", "more": {"unit_count": 2}}', '{"unit_count": 2}', Order(unit_count=2)),
        (Basket, '{"orders": [{"order": {"part": "a"}}]}', '{"orders": [{"part": "a"}]}', Basket([Order("a")])),
        (Tree, '{"size": 1, "children": [{"size": 0}]}', '{"size": 1, "children": [{"size": 2}]}', Tree(1, [Tree(2)])),
        (Stock, '{"count": 0}', '{"count": "2"}', {"count": 2}),
        (Stock, '{"count": 1, "note": "long"}', '{"count": 1, "note": "ok"}', {"count": 1, "note": "ok"}),
        (Label, '{"shortName": "A"}', '{"shortName": "a"}', Label("a")),
    ],
)
def test_a_doubtful_reply_is_asked_for_again(kind, reply, again, value):
    assert read(kind, reply, again) == (value, 2)


def forms(base, decorate=lambda kind: kind):
    @decorate
    class Refund(base):
        order: int
        cents: int

    @decorate
    class Refusal(base):
        order: int

    @decorate
    class Referral(base):
        order: int
        to: str

    return Refund, Refusal, Referral


FAMILIES = [forms(object, dataclass), forms(TypedDict), forms(msgspec.Struct), forms(BaseModel)]
FAMILIES.append(tuple(family[place] for place, family in enumerate(FAMILIES[1:])))


@pytest.mark.parametrize(("refund", "refusal", "referral"), FAMILIES)
def test_of_a_union_the_member_that_fits_is_returned(refund, refusal, referral):
    either = refusal | refund | referral

    def settle(outcomes: list[either]):
        return outcomes

    assert read(either, {"order": 7, "cents": 5}) == (refund(order=7, cents=5), 1)
    assert read(either, {"result": {"order": 7, "to": "Sam"}}) == (referral(order=7, to="Sam"), 1)
    doubtful = [{"order": 7, "cents": "all"}, {"order": 7, "cents": 5, "to": "Sam"}]
    assert read(either, *doubtful, {"order": 7}) == (refusal(order=7), 3)
    assert tool(settle).validate({"outcomes": [{"order": 7, "cents": 5}]}) == {"outcomes": [refund(order=7, cents=5)]}
    assert len(tool(settle).parameters["properties"]["outcomes"]["items"]["anyOf"]) == 3


def test_a_union_may_hold_plain_types_too():
    def pick(value: Aliased | Order | int | str | None):
        return value

    for given, value in [("7", "7"), (7, 7), (None, None), ({"part": "a"}, Order("a"))]:
        assert tool(pick).validate({"value": given}) == {"value": value}


def test_a_union_whose_members_cannot_be_told_apart_is_refused():
    with pytest.raises(ConfigError, match="Literal"):
        Direct(output=FAMILIES[0][1] | FAMILIES[3][1])


@pytest.mark.parametrize(
    ("hint", "schema", "good", "bad"),
    [
        (Annotated[int, Field(ge=1, description="How many")], {"minimum": 1, "description": "How many"}, 1, 0),
        (Annotated[float, Interval(gt=0, le=1)], {"exclusiveMinimum": 0, "maximum": 1}, 1, 1.5),
        (Annotated[float, MultipleOf(0.1)], {"multipleOf": 0.1}, 0.3, 0.35),
        (Annotated[list[int], Len(1, 2)], {"minItems": 1, "maxItems": 2}, [1], []),
        (pydantic.constr(max_length=2), {"maxLength": 2}, "ab", "abc"),
        (list[pydantic.PositiveInt], {"items": {"type": "integer", "exclusiveMinimum": 0}}, [1], [0]),
        (
            Annotated[int | None, Gt(0)],
            {"anyOf": [{"type": "integer", "exclusiveMinimum": 0}, {"type": "null"}]},
            None,
            0,
        ),
        (Annotated[Decimal, Gt(Decimal(0))], {}, 1, "-1"),
    ],
)
def test_a_parameters_bounds_are_shown_and_kept(hint, schema, good, bad):
    @tool
    def take(n: hint):
        return n

    assert schema.items() <= take.parameters["properties"]["n"].items()
    assert take.validate({"n": good}) == {"n": good}
    with pytest.raises(ValueError, match=r"Expected.*\$\.n"):
        take.validate({"n": bad})


def test_a_field_may_stand_in_a_defaults_place():
    @tool
    def take(n: int = Field(ge=1), size: int = Field(3, le=5)):
        return n * size

    assert take.parameters["required"] == ["n"]
    assert take.validate({"n": 2}) == {"n": 2, "size": 3}
    with pytest.raises(ValueError, match="<= 5"):
        take.validate({"n": 2, "size": 6})


def test_types_that_only_a_checker_imports_do_not_stop_a_tool():
    def rows(ids: "Sequence[int]", context: "ToolContext[DataFrame]") -> "DataFrame": ...

    def needs(frame: "DataFrame"): ...

    assert tool(rows).parameters["properties"] == {"ids": {"type": "array", "items": {"type": "integer"}}}
    assert tool(rows).context_parameter == "context"
    with pytest.raises(ConfigError, match=r"'frame'.*TYPE_CHECKING"):
        tool(needs)
