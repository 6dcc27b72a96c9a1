"""What the type checkers are told is true of a run."""

import json
from dataclasses import dataclass, replace
from typing import Annotated, Generic, TypeVar

import msgspec
import pytest

import patternry
from patternry import Agent, Checked, Direct, MemoryStore, ReAct, Record, ToolContext, Vote, areplay, tool
from patternry.testing import ScriptedModel
from tests.types.released.record import ANSWER, CASES, INNER, RUNS, Invoice, no_objection

T = TypeVar("T")


@dataclass
class Deps:
    user: str


def run(agent, *replies, **options):
    return replace(agent, model=ScriptedModel(list(replies))).run("Bill it.", **options)


@pytest.mark.parametrize("name", CASES)
def test_the_inner_agents_type_is_kept_with_no_further_call(name):
    agent, replies = CASES[name]
    store = MemoryStore()
    result = run(agent, *replies, store=store)
    assert (result.output, result.usage.model_calls) == (Invoice(3), len(replies))
    assert replace(agent, model=ScriptedModel([])).resume(result.run_id, store=store).output == Invoice(3)


@pytest.mark.parametrize("name", CASES)
async def test_a_run_of_the_first_release_replays_and_resumes_with_the_type(name):
    agent, store = replace(CASES[name][0], model=ScriptedModel([])), MemoryStore()
    async with await store.claim("run") as lease:
        await lease.append(msgspec.convert(json.loads(RUNS.read_text())[name], list[Record]))
    assert (await areplay(agent, "run", store=store)).output == Invoice(3)
    assert (await agent.aresume("run", store=store)).output == Invoice(3)


@pytest.mark.parametrize("pattern", ["Vote", "Cascade"])
@pytest.mark.parametrize(("second", "output"), [(Invoice, Invoice(3)), (dict[str, int], ANSWER), (None, ANSWER)])
def test_several_agents_have_to_agree_on_the_type(pattern, second, output):
    agent = getattr(patternry, pattern)([INNER, Direct(output=second)])
    assert run(agent, ANSWER, ANSWER).output == output


def test_a_patterns_own_type_comes_first():
    assert run(Checked(INNER, [no_objection], output=dict[str, int]), ANSWER).output == {"total": 3}


@pytest.mark.parametrize(("kind", "reply"), [(Invoice, ANSWER), (int, "3"), (list[str], '["a"]')])
def test_the_fallback_is_not_read_as_the_inner_agents_value(kind, reply):
    result = run(Checked(Direct(output=kind), [lambda answer: "No."], fallback="Call 555"), reply)
    assert (result.status, result.text, result.output) == ("needs_human", "Call 555", None)


def test_a_rule_gets_the_value_from_any_depth():
    seen = []
    run(Checked(Vote(INNER, 1), [lambda answer: seen.append(answer)]), ANSWER)
    assert seen == [Invoice(3)]


def test_as_a_tool_it_shows_the_model_the_text_as_written():
    agent, replies = CASES["as a tool"]
    assert any(ANSWER in message.text for message in run(agent, *replies).messages[1:-1])


@pytest.mark.parametrize(
    "annotation",
    [
        ToolContext[Deps],
        ToolContext[Deps] | None,
        Annotated[ToolContext[Deps], "the run"],
        "ToolContext[Deps]",
        "ToolContext[OnlyImportedForCheckers]",
    ],
)
def test_tools_and_rules_get_a_context_with_a_type_argument(annotation):
    seen = []

    def rule(given: annotation):
        seen.append(given.deps)
        return "allow"

    @tool(approval=rule)
    def pay(amount: int, run: annotation):
        seen.append(run.deps)

    calls = 'Action: pay\nAction Input: {"amount": 1}', "Final Answer: paid"
    run(ReAct([pay], protocol="text"), *calls, deps=Deps("Ada"))
    assert (list(pay.parameters["properties"]), seen) == (["amount"], [Deps("Ada")] * 2)


@pytest.mark.parametrize("bases", [lambda: (Generic[T], Agent), lambda: (Agent[T], Generic[T])])
def test_a_pattern_may_have_type_parameters_of_its_own(bases):
    class Echo(*bases()):
        async def solve(self, task, ctx):
            return task.text

    assert Echo[int](output=int).run("3").output == 3
