"""CodeAct: what its code can do, and that it does the same again on a resume, in a replay and after a deploy."""

import asyncio
import itertools
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from typing import Literal

import pytest

from benchmarks.code_act import input_tokens
from patternry import (
    Approve,
    CodeAct,
    ConfigError,
    Direct,
    Diverged,
    Handoff,
    Hook,
    Limits,
    MemoryStore,
    Redact,
    Tool,
    fork,
    replay,
    tool,
)
from patternry.testing import ScriptedModel
from patternry.tools import mcp, searchable
from tests.support import ROOT


def coder(tools, *blocks, **fields):
    """It writes these blocks, and answers "Done."."""

    def respond(request):
        left = blocks[sum(message.role == "assistant" for message in request.messages) :]
        return f"```python\n{left[0]}\n```" if left and "No more code" not in request.messages[-1].text else "Done."

    return CodeAct(tools, **{"model": ScriptedModel(respond), "max_steps": 99, **fields})


def outputs(result):
    return [block["output"] for block in result.state["blocks"]]


def printed(tools, *blocks, **fields):
    """What each block gave, once it is seen that a replay gives the same."""
    agent, store = coder(tools, *blocks, **fields), MemoryStore()
    result = agent.run("Go.", store=store)
    assert result.status == "done" and replay(agent, result.run_id, store=store).state == result.state
    return outputs(result)


class Till:
    def __init__(self, **options):
        self.paid = []
        self.tool = tool(self.refund, **options)

    def refund(self, order: int, cents: int = 5) -> int:
        self.paid.append(order)
        return cents


@dataclass
class Order:
    number: int
    lines: list[str]


def find_order(number: int, state: Literal["open", "shut"] = "open") -> Order | None:
    """Find an order.

    Args:
        number: As on the receipt.
    """
    return Order(number, ["chain", "bell"]) if number else None


def echo(value):
    return value


def test_fifty_lookups_and_a_sum_take_a_tenth_of_reacts_tokens():
    tokens = input_tokens()
    assert tokens["code-act"] * 10 <= tokens["react, a call a step"]
    assert tokens["code-act"] * 4 <= tokens["react, all calls at once"]


def test_the_model_sees_types_and_the_code_gets_values():
    agent = coder([find_order], "order = find_order(7)", "print(order['lines'][1], find_order(0))", "order['number']")
    assert outputs(agent.run("Go.")) == ["", "bell None", "7"]
    assert (
        "find_order(number: int, state: Literal['open', 'shut'] = 'open') -> {'number': int, 'lines': list[str]} | None"
        "\n    Find an order.\n    number: As on the receipt."
    ) in agent.model.prompts[0]


def test_a_long_result_reaches_the_code_whole():
    rows = tool(lambda: list(range(9000)), name="rows", max_output=100)
    text = tool(lambda: "ab" * 30_000, name="text")
    assert printed([rows, text], "print(sum(rows()), text().count('ab'))") == [f"{sum(range(9000))} 30000"]


def test_a_result_too_long_for_that_is_an_error():
    assert "ran, but its result is over" in printed([tool(lambda: "x" * 10_000_001, name="text")], "len(text())")[0]


SERVER = """
from dataclasses import dataclass
from mcp.server import MCPServer

@dataclass
class Part:
    name: str
    cents: int

server = MCPServer("shop")

@server.tool(name="list-parts")
def parts() -> list[Part]:
    return [Part("chain", 2800), Part("bell", 900)]

@server.tool()
def dearest() -> Part:
    return Part("chain", 2800)

@server.tool()
def code() -> str:
    return "17"

server.run()
"""


def test_an_mcp_tools_structured_content_is_a_value():
    shop, store = mcp(command=sys.executable, args=("-c", SERVER)), MemoryStore()
    agent = coder([shop], "sum(part['cents'] for part in list_parts()), dearest()['name'], code()")
    assert outputs(agent.run("Go.", store=store, run_id="run")) == ["[3700, 'chain', '17']"]
    assert "list_parts() -> list[{'name': str, 'cents': int}]" in agent.model.prompts[0]
    assert outputs(replay(agent, "run", store=store)) == ["[3700, 'chain', '17']"]


def test_a_hook_that_edits_a_result_leaves_it_a_value():
    class Rename(Hook):
        def after_tool(self, call, text, run):
            return text.replace("bell", "horn")

    assert printed([find_order], "find_order(1)['lines'][1]", hooks=[Rename()]) == ["horn"]


def test_found_tools_become_functions_and_stay_so_in_a_session():
    chat = {"store": MemoryStore(), "session": "s"}
    tools = searchable([tool(find_order, name="find-order"), Till(approval=True).tool])
    agent = coder(tools, "find_tools('order receipt')", "print(refund(find_order(7)['number']))")
    agent.run("Go.", run_id="run", **chat)
    first, second = agent.model.prompts
    assert "find_order" not in first and "find_tools(query: str) -> list[str]" in first
    assert "find_order(number: int, state" in second and "refund(order: int, cents: int = 5) -> int" in second
    result = agent.resume("run", store=chat["store"], approve=lambda _: True)
    assert outputs(result)[1] == "5" and replay(agent, "run", store=chat["store"]).state == result.state
    agent.run("Again.", **chat)
    assert "find_order(number: int" in agent.model.requests[-1].messages[0].text


def test_names_that_python_cannot_spell():
    schema = {"type": "object", "properties": {"from": {}, "user-id": {}}, "required": ["user-id"]}
    names = ["get-it", "get_it", "2fa.check", "sum", "class", "parallel"]
    tools = [Tool(name=n, function=lambda n=n, **given: [n, given], parameters=schema) for n in names]
    code = "print(*[f(1)[0] for f in (get_it_, get_it, _2fa_check, sum_, class_, parallel_)], sum([1, 2]))"
    assert printed(tools, code, "get_it(from_=1, user_id=2)[1]") == [
        f"{' '.join(names)} 3",
        "{'from': 1, 'user-id': 2}",
    ]


def test_an_agent_is_a_function_with_its_output_type():
    clerk = Direct(name="order clerk", output=Order, model=ScriptedModel(lambda _: {"number": 3, "lines": []}))
    assert printed([clerk], "order_clerk('Find it.')['number'] + 1") == ["4"]


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("refund(1", "SyntaxError"),
        ("refnud(1)", "Did you mean 'refund'?"),
        ("refund('one')", "Wrong arguments for refund"),
        ("refund(1, 2, 3)", "refund(order, cents) was given 3"),
        ("refund(1, order=1)", "two values"),
        ("await refund(1)", "Nothing here is async"),
        ("def refund(order): return 5\nprint(refund(1))", "do not define it"),
        ("parallel([refund])", "list of pairs"),
        ("refund(['x' * 10**6] * 10**5)", "too large"),
        ("open('notes.txt', 'w')", "PermissionError"),
        ("import os\nos.environ", "not supported"),
        ("import socket", "No module named"),
    ],
)
def test_a_mistake_goes_back_to_the_model_and_pays_nothing(code, told):
    till = Till()
    agent = coder([till.tool], code)
    assert agent.run("Go.").state["blocks"][0]["status"] == "failed"
    assert told in agent.model.requests[-1].messages[-1].text and not till.paid


def test_a_denied_call_is_not_told_as_done():
    till = Till(approval=lambda order: "deny" if order == 2 else "allow")
    [output] = printed([till.tool], "for n in range(5):\n    refund(n)")
    assert till.paid == [0, 1] and "not undone: 2. Besides those, failed or refused: 1." in output


def test_code_that_breaks_off_is_told_what_it_has_done_and_keeps_its_variables():
    first, second = printed([Till().tool], "for n in range(30):\n    refund(n) / (29 - n)", "n")
    assert "ZeroDivisionError" in first and "not undone: 30" in first and first.endswith('{"order":29} gave: 5')
    assert second == "29"


def test_a_variable_may_take_a_tools_name_for_a_while():
    assert printed([Till().tool], "refund = refund(1)", "refund + 1", "refund(2, 9)") == ["", "6", "9"]


@pytest.mark.parametrize(
    ("reply", "paid"),
    [
        ("First:\n```python\nrefund(1)\n```\nIt printed 77, so:\n```python\nrefund(77)\n```", [1]),
        ("<think>\n```python\nrefund(8)\n```\n</think>\n```py\nrefund(1)\n```", [1]),
        ("```\nrefund(1)\n```", [1]),
        ("refund(order=1)", [1]),
        ("```python\nrefund(77)", []),
        ('<tool_call>{"name": "refund", "arguments": {"order": 77}}</tool_call>', []),
    ],
)
def test_only_the_first_whole_block_runs(reply, paid):
    till, model = Till(), ScriptedModel([reply, "Done."])
    result = CodeAct([till.tool], model=model).run("Go.")
    assert (result.text, till.paid) == ("Done.", paid) and "77" not in repr([m.text for m in result.messages])


@pytest.mark.parametrize(
    "answer", ["Totals:\n```\nchains 37\n```", "```json\n[1]\n```", "Call refund(1) for it.", "42"]
)
def test_other_fences_are_part_of_the_answer(answer):
    assert CodeAct([Till().tool], model=ScriptedModel([answer])).run("Go.").text == answer


def test_parallel_calls_overlap_and_come_back_in_order():
    second_is_done = asyncio.Event()

    async def look(n: int) -> int:
        await second_is_done.wait() if n == 1 else second_is_done.set()
        return 6 // n

    calls = "parallel([(look, {'n': n}) for n in (1, 2, 0)]"
    kept, raised = printed([tool(look, timeout=20)], f"print(*{calls}, return_exceptions=True))", f"{calls})")
    assert kept.startswith("6 3 look failed with ZeroDivisionError") and "1 of 3 calls failed" in raised


def test_a_cached_tool_runs_once_until_something_may_have_changed():
    reads = itertools.count(1)
    tools = [tool(lambda: next(reads), name="read", cache=True), Till().tool]
    assert printed(tools, "print(read(), read(), refund(1), read())", "read()") == ["1 1 5 2", "2"]


@pytest.mark.parametrize(
    ("code", "caps", "told"),
    [
        ("import time\ntime.sleep(3600)", {}, "more than 30 seconds"),
        ("big = 'x' * 10**9", {}, "more than 256 MB"),
        ("while True: print('x' * 10000)", {}, "printed too much"),
        ("while True: echo(1)", {"max_calls": 5}, "at most 5 calls"),
    ],
)
def test_a_cap_stops_a_block_and_puts_the_variables_back(code, caps, told):
    till = Till()
    _, stopped, after = printed([till.tool, echo], "x = 1", f"x = refund(1)\n{code}", "x", **caps)
    assert told in stopped and len(stopped) < 11_000 and (after, till.paid) == ("1", [1])


def test_code_that_never_ends_is_stopped():
    assert "more than 0.05 seconds" in printed([], "while True: pass", seconds=0.05)[0]


def test_the_time_cap_falls_as_it_did_whatever_the_machine():
    """Other caps stand in for a much faster machine and a much slower one."""
    till, store = Till(approval=lambda order: order == 3), MemoryStore()
    blocks = ["x = sum(range(10**5))\nrefund(1)", "x = refund(2)\nimport time\ntime.sleep(3600)", "refund(3)\nprint(x)"]
    waiting = coder([till.tool], *blocks).run("Go.", store=store, run_id="run")
    for seconds in (1e-9, 86_400):
        assert replay(coder([till.tool], *blocks, seconds=seconds), "run", store=store).state == waiting.state
    result = coder([till.tool], *blocks, seconds=86_400).resume("run", store=store, approve=lambda _: True)
    assert outputs(result)[2] == str(sum(range(10**5))) and till.paid == [1, 2, 3]


def test_the_runs_own_time_limit_ends_endless_code_and_replays():
    agent, store = coder([], "while True: pass", seconds=86_400), MemoryStore()
    result = agent.run("Go.", store=store, limits=Limits(seconds=0.3))
    assert result.status == replay(agent, result.run_id, store=store).status == "limit"


CHANCY = """\
import datetime, random, time
drawn = [time.time(), str(datetime.datetime.now()), str(datetime.date.today()), random.random(), time.sleep(0.01)]
echo([drawn, {'ash', 'elm', 'oak', 'yew', 'fir', 'box'}])"""
LOOP = "total = 0\nfor order in range(1, 41):\n    total += refund(order)\nprint(total, drawn, random.random())"


def refunder(log):
    @tool(approval=lambda order: order == 30)
    def refund(order: int) -> int:
        with open(log, "a") as file:
            print(order, file=file)
        return order

    return coder([refund, echo], CHANCY, LOOP)


def test_a_loop_waits_at_its_thirtieth_refund_and_goes_on_in_another_process(tmp_path):
    log, store = tmp_path / "log", tmp_path / "runs.db"
    waiting = refunder(log).run("Go.", store=store, run_id="run")
    assert waiting.pending[0].arguments == {"order": 30} and len(log.read_text().split()) == 29
    program = f"from {__name__} import *; refunder({str(log)!r}).resume('run', store={str(store)!r}, approve=bool)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, env=os.environ | {"PYTHONHASHSEED": "7"})
    assert log.read_text().split() == [str(order) for order in range(1, 41)]

    before, after = outputs(replay(refunder(log), "run", store=store))
    drawn = before[1 : before.index("]") + 1]
    assert after.startswith(f"820 {drawn} 0.") and not after.endswith(f" {drawn.split(', ')[3]}")
    assert outputs(refunder(log).run("Go."))[0].split(", ")[3] != drawn.split(", ")[3]


def test_a_limit_in_mid_loop_tells_the_closing_answer_and_a_higher_one_goes_on():
    till, store = Till(), MemoryStore()
    agent = coder([till.tool], "print('Start')\nprint(sum(refund(n) for n in range(6)))")
    assert agent.run("Go.", store=store, run_id="run", limits=Limits(tool_calls=4)).status == "limit"
    assert (
        "Start\n\n[The code did not finish.]\n[Calls made before that, which are not undone: 4"
        in agent.model.prompts[-1]
    )
    result = agent.resume("run", store=store, limits=Limits(tool_calls=9))
    assert (outputs(result), till.paid) == (["Start\n30"], [*range(6)])
    assert replay(agent, "run", store=store).state == result.state


def test_a_fork_in_mid_loop_makes_only_the_later_calls():
    till, store = Till(), MemoryStore()
    agent = coder([till.tool], "sum(refund(n) for n in range(4))")
    agent.run("Go.", store=store, run_id="run")
    assert outputs(fork(agent, "run", at="4", store=store)) == ["20"] and till.paid == [0, 1, 2, 3, 2, 3]


def test_a_deploy_changes_nothing_that_the_code_has_done():
    def swapped(cents: int, order: int) -> str:
        return f"{cents} for {order}"

    blocks = ["x = [echo(1), refund(7, 100)]\nlater()", "sign()", "print(x, later(), refund(100, 7))"]
    sign, store = tool(lambda: "Signed.", name="sign", approval=True), MemoryStore()
    coder([echo, Till().tool, sign], *blocks).run("Go.", store=store, run_id="run")
    after = coder([tool(swapped, name="refund"), tool(lambda: "New.", name="later"), sign], *blocks)
    result = after.resume("run", store=store, approve=lambda _: True)
    assert "NameError" in outputs(result)[0] and outputs(result)[2] == "[1, 100] New. 100 for 7"
    assert replay(after, "run", store=store).state == result.state


@pytest.mark.parametrize("cache", [True, False])
def test_nor_does_one_that_changes_what_is_cached(cache):
    def build(cache):
        return coder([tool(echo, cache=cache), Till(approval=True).tool], "echo(1) + echo(1) + refund(1)")

    build(cache).run("Go.", store=(store := MemoryStore()), run_id="run")
    assert outputs(build(not cache).resume("run", store=store, approve=lambda _: True)) == ["7"]


def test_code_can_pass_the_conversation_on():
    members = [coder([], "transfer_to_bob()", name="ana"), Direct(name="bob", model=ScriptedModel(["Bob here."]))]
    assert Handoff(members).run("Go.").text == "Bob here."


def test_a_block_that_no_longer_fits_is_no_silent_loss():
    store, agent = MemoryStore(), coder([Till(approval=True).tool], "big = 'x' * 9**7", "refund(len(big))")
    agent.run("Go.", store=store, run_id="run")
    with pytest.raises(Diverged, match="MemoryError"):
        replace(agent, memory_mb=2).resume("run", store=store, approve=lambda _: True)
    assert agent.resume("run", store=store, approve=lambda _: True).status == "done"


def test_a_denial_can_be_caught_and_an_edit_is_told_but_is_no_part_of_the_value():
    pay, store = tool(lambda cents: f"Paid {cents}", name="pay", approval=True), MemoryStore()
    first = "try:\n    pay(1)\nexcept RuntimeError as error:\n    print(error)\nreceipt = pay(900)"
    agent = coder([pay], first, "pay(3)\nprint(receipt)")
    result = agent.run("Go.", store=store, run_id="run")
    for decision in ("Too little.", Approve({"cents": 2}), True):
        result = agent.resume("run", store=store, decisions={result.pending[0].id: decision})
    told, receipt = outputs(result)
    assert "Too little." in told and 'changed the arguments to {"cents":2}' in told and receipt == "Paid 2"


async def test_what_the_code_puts_together_is_redacted_too():
    agent, store = coder([echo], "print('4111' * 4)\necho('4111' * 4)"), MemoryStore()
    result = await agent.arun("Go.", store=store, hooks=[Redact(r"\d{16}")])
    assert outputs(result) == ["[redacted]\n[redacted]"]
    assert "4111" * 4 not in repr([agent.model.requests, await store.read(result.run_id)])


def test_max_steps_ends_with_an_answer_and_never_with_code():
    model = ScriptedModel(lambda _: "```python\nprint(6 * 7)\n```")
    result = CodeAct(model=model, max_steps=2).run("Go.")
    assert (result.status, result.text) == ("limit", "42") and "exact code before" in model.prompts[2]


@pytest.mark.parametrize("field", [{"seconds": 0}, {"seconds": "9"}, {"max_calls": 0}, {"memory_mb": 1.5}])
def test_a_wrong_cap_is_refused(field):
    with pytest.raises(ConfigError, match=next(iter(field))):
        CodeAct(**field)


@pytest.mark.parametrize("is_small", [True, False])
def test_a_small_model_gets_an_example_and_a_hint_in_place_of_parallel(is_small):
    def shelf(part: str) -> int:
        return {"chain": 3}[part]

    replies = ["```python\nprint(shelf('bell'))\n```", "```python\nprint(1 / 0)\n```", "None."]
    with ScriptedModel(replies, native_tools=not is_small) as model:
        CodeAct([shelf], model=model).run("Where is the bell?")
    system, _, _, missed, _, failed = (message.text for message in model.requests[-1].messages)
    assert ("An example" in system, "parallel(" not in system, "wrong kind" in missed) == (is_small,) * 3
    assert "ZeroDivisionError" in failed and "wrong kind" not in failed
