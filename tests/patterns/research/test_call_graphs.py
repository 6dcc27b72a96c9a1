"""ReWOO and LLMCompiler."""

import asyncio

import pytest

from patternry import LLMCompiler, Model, ModelError, Reply, ReWOO, tool
from patternry.core.types.messages import assistant
from patternry.testing import ScriptedModel


def echo(value):
    return value


def results(result):
    return {entry["id"]: entry["result"] for entry in result.state["calls"]}


def gate():
    """Two tools, of which `wait` ends only once `release` has run."""
    released = asyncio.Event()

    async def wait() -> str:
        await released.wait()
        return "waited"

    async def release(after=None) -> str:
        released.set()
        return "released"

    return wait, release


@pytest.mark.parametrize(("pattern", "line", "mark"), [(LLMCompiler, "{}. ", "$"), (ReWOO, "#E{} = ", "#E")])
def test_reference_1_is_not_confused_with_10_and_results_are_not_searched_for_references(pattern, line, mark):
    calls = [f'echo("v{n}")' for n in range(1, 10)] + ["tricky()", f'echo("{mark}1+{mark}10")']
    plan = "\n".join(line.format(n) + text for n, text in enumerate(calls, 1))
    result = pattern([echo, {"tricky": lambda: f"{mark}2"}], model=ScriptedModel([plan, "Done."])).run("Go.")
    assert results(result)["11"] == f"v1+{mark}2"


def test_references_are_substituted_at_any_depth_and_keep_their_types():
    seen = []
    plan = '1. echo(2)\n2. echo([true, null])\n3. keep({"a": [$1, {"b": "$2"}], "c": "${1}+${1} for $$5"})\n4. join()'
    LLMCompiler([echo, {"keep": lambda data: seen.append(data)}], model=ScriptedModel([plan, "Done."])).run("Go.")
    assert seen == [{"a": [2, {"b": [True, None]}], "c": "2+2 for $5"}]


async def test_a_tool_starts_before_the_plan_ends():
    started = asyncio.Event()

    async def begin() -> None:
        started.set()

    class Planner(Model):
        async def complete(self, request, on_text=None):
            await on_text("1. begin()\n2. jo")
            await started.wait()
            await on_text("in()")
            return Reply(message=assistant("1. begin()\n2. join()"))

    agent = LLMCompiler([begin], model=ScriptedModel(["Done."]), models={"planner": Planner()})
    assert (await asyncio.wait_for(agent.arun("Go."), 60)).usage.tool_calls == 1


@pytest.mark.parametrize(
    ("pattern", "plan"),
    [
        (LLMCompiler, "1. wait()\n2. echo(1)\n3. release($2)\n4. join()"),
        (ReWOO, "#E1 = wait()\n#E2 = echo(1)\n#E3 = release(#E2)"),
    ],
)
async def test_a_call_starts_when_its_own_inputs_are_ready_and_not_in_waves(pattern, plan):
    agent = pattern([*gate(), echo], model=ScriptedModel([plan, "Done."]))
    assert results(await asyncio.wait_for(agent.arun("Go."), 60))["1"] == "waited"


async def test_a_failure_brings_a_new_plan_while_the_rest_still_run():
    def broken():
        raise OSError("no route")

    model = ScriptedModel(["1. wait()\n2. broken()\n3. echo($2)", "4. release()", "Done."])
    result = await asyncio.wait_for(LLMCompiler([*gate(), broken, echo], model=model).arun("Go."), 60)
    assert all(part in model.prompts[1] for part in ("no route", "Still running"))
    assert [entry["status"] for entry in result.state["calls"]] == ["done", "failed", "skipped", "done"]


def test_the_joiner_replans_and_no_cached_work_is_redone():
    replies = ['1. echo("a")', "**Replan:** b is missing", '1. echo("a")\n2. echo("$1b")', "Done."]
    with ScriptedModel(replies) as model:
        result = LLMCompiler([tool(echo, cache=True)], model=model).run("Go.")
    assert "b is missing" in model.prompts[2]
    assert (results(result), result.usage.tool_calls) == ({"1": "a", "2": "ab"}, 2)


def test_the_last_round_must_answer():
    with ScriptedModel(["1. echo(1)", "Replan: more", "2. echo(2)", "Enough."]) as model:
        assert LLMCompiler([echo], replans=1, model=model).run("Go.").text == "Enough."
    assert "Replan" not in model.prompts[-1]


@pytest.mark.parametrize(
    ("pattern", "bad", "good", "problem"),
    [
        (LLMCompiler, "1. echo($2)\n2. echo($1)", "1. echo(5)", "cycle among $1, $2"),
        (LLMCompiler, "1. echo($7)", "1. echo(5)", "$1 uses $7"),
        (LLMCompiler, '1. echo("cut', "1. echo(5)", "must end on the line"),
        (ReWOO, "#E1 = echo(#E2)\n#E2 = echo(#E1)", "#E1 = echo(5)", "cycle among #E1, #E2"),
        (ReWOO, "#E1 = echo(1)\n#E2 = echo(#E7)", "#E1 = echo(5)", "#E2 uses #E7"),
        (ReWOO, "\n".join(f"#E{n} = echo(1)" for n in range(1, 502)), "#E1 = echo(5)", "more than 500"),
        (ReWOO, f"#E1 = echo({'1' * 50_000})", "#E1 = echo(5)", "longer than"),
    ],
    ids=["cycle", "unknown", "cut", "evidence-cycle", "unknown-evidence", "too-many", "too-long"],
)
def test_a_plan_that_cannot_run_goes_back_to_the_planner(pattern, bad, good, problem):
    with ScriptedModel([bad, good, "Done."]) as model:
        result = pattern([echo], model=model).run("Go.")
    assert problem in model.prompts[1]
    assert list(results(result).values()) == ["5"]


@pytest.mark.parametrize("pattern", [LLMCompiler, ReWOO])
def test_a_plan_with_no_calls_calls_nothing(pattern):
    result = pattern([echo], model=ScriptedModel(["No tools are needed.", "Hello."])).run("Greet.")
    assert (result.text, result.usage.tool_calls) == ("Hello.", 0)


@pytest.mark.parametrize(("pattern", "mark"), [(LLMCompiler, "$1"), (ReWOO, "#E1")])
def test_a_model_without_native_tools_plans_in_constrained_json(pattern, mark):
    plan = {"calls": [{"tool": "echo", "arguments": {"value": 3}}, {"tool": "echo", "arguments": {"value": [mark]}}]}
    model = ScriptedModel([plan, "Done."], native_tools=False)
    assert results(pattern([echo], model=model).run("Go."))["2"] == "[3]"
    allowed = model.requests[0].schema["$defs"]["call"]["anyOf"]
    assert [call["properties"]["tool"]["const"] for call in allowed] == ["echo"]


def test_a_model_without_native_tools_joins_in_constrained_json():
    plans = [{"calls": [{"tool": "echo", "arguments": {"value": value}}]} for value in (1, 2)]
    with ScriptedModel([plans[0], {"replan": "two"}, plans[1], {"answer": "Both."}], native_tools=False) as model:
        result = LLMCompiler([echo], model=model).run("Go.")
    assert (result.text, result.state["replans"], results(result)) == ("Both.", ["two"], {"1": "1", "2": "2"})


def test_nothing_in_a_plan_is_evaluated():
    result = ReWOO([echo], model=ScriptedModel(["#E1 = echo(len('abc'))", "Done."])).run("Go.")
    assert results(result)["1"] == "len('abc')"


def test_rewoo_uses_the_model_as_a_worker_and_solves_once_from_reasons_and_evidence():
    plan = "#E1 = echo[built in 1890]\nPlan: Pick the year.\n#E2 = LLM[Which year? #E1]\n#E3 = gone[x]"
    worker = ScriptedModel(["MDCCCXC"])
    with ScriptedModel([plan, "1890"]) as model:
        result = ReWOO([echo], model=model, models={"worker": worker}).run("When?")
    assert worker.prompts == ["Which year? built in 1890"]
    assert all(part in model.prompts[1] for part in ("Pick the year.", "MDCCCXC", "Unknown tool 'gone'"))
    assert result.usage.model_calls == 3


@pytest.mark.parametrize("wish", ['{"replan": "more"}', "Thought: not yet\nAction: Replan(more)", "**Replan(more)**"])
def test_a_wish_for_a_new_plan_is_never_the_answer(wish):
    result = LLMCompiler([echo], model=ScriptedModel(["1. echo(1)", wish, "2. echo(2)", "Two."])).run("Count")
    assert (result.text, result.state["replans"]) == ("Two.", ["more"])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Thought: that is all\nAction: Finish(One (1))", "One (1)"),
        ('{"answer": 1}', '{"answer": 1}'),
        ('{"replan": false, "count": 1}', '{"replan": false, "count": 1}'),
        ("Action: order one chain", "Action: order one chain"),
    ],
)
def test_the_joiners_answer_loses_only_the_papers_wrapping(reply, answer):
    assert LLMCompiler([echo], model=ScriptedModel(["1. echo(1)", reply])).run("Count").text == answer


@pytest.mark.parametrize(("rest", "calls"), [(["", '2. echo("b")'], 2), (["", ""], 1)])
def test_one_empty_reply_does_not_end_a_plan_that_broke_off(rest, calls):
    class Broken(ScriptedModel):
        async def complete(self, request, on_text=None):
            if not self.requests:
                self.requests.append(request)
                await on_text('1. echo("a")\n')
                raise ModelError("Cut.", retryable=True)
            return await super().complete(request, on_text)

    result = LLMCompiler([echo], model=Broken([*rest, "Done."])).run("Go.")
    assert (result.text, result.usage.tool_calls) == ("Done.", calls)
