import json

import pytest

from patternry import Chain, ConfigError, MemoryStore, ToolContext, tool
from patternry.testing import call
from patternry.tools import files
from tests.patterns.callers import caller


def shell_with(rule, ran):
    def shell(command: str, cents: int = 900) -> str:
        ran.append(command)
        return "Ran."

    return caller("react", [tool(shell, approval=rule)], [[call("shell", command="rm -r data")]])


MISTAKEN = [
    lambda cmd: "ask" if "rm" in cmd else "allow",
    lambda line: any(word in line for word in ("rm", "dd")),
    lambda line: "deny" if line == "rm -r data" else "allow",
    lambda line: line in ("rm -r data", "reboot"),
    lambda line: "ask" if len(line) > 5 else "allow",
    lambda line: "ask" if set(line) & set("-;|") else "allow",
    lambda cmd: isinstance(cmd, str) and "rm" in cmd,
    lambda cmd: str(cmd).startswith("rm"),
    lambda cmd: cmd.startswith("rm"),
    lambda cents, comand="": "rm" in comand,
    lambda cents, cmd: "rm" in cmd,
    lambda a: "rm" in a.get("commands", ""),
]


@pytest.mark.parametrize("rule", MISTAKEN)
def test_a_rule_that_misnames_a_parameter_never_allows(rule):
    ran = []
    with pytest.raises(ConfigError, match="Did you mean") as refusal:
        shell_with(rule, ran).run("Tidy up")
    assert not ran and "command" in str(refusal.value)


def test_one_that_asks_all_the_same_is_pointed_out(caplog):
    assert shell_with(lambda cmd: "allow" if cmd == "ls" else "ask", []).run("Tidy up").status == "waiting"
    assert "Did you mean 'command'?" in caplog.text


@pytest.mark.parametrize("rule", [lambda command, amount=0: amount > 500, lambda a: a.get("amount", 0) > 500])
def test_one_that_may_be_meant_for_another_tool_is_pointed_out(rule, caplog):
    assert shell_with(rule, []).run("Tidy up").status == "done" and "Unknown parameter 'amount'" in caplog.text


def typed(given: dict) -> bool:
    return "sudo" in given


@pytest.mark.parametrize(
    ("rule", "asks"),
    [
        (lambda a: a["cents"] > 500, True),
        (lambda a: a["cents"] > 5000, False),
        (lambda args: "force" in args or args.get("cents", 0) > 5000, False),
        (lambda args: any("dd" in str(value) for value in args.values()), False),
        (lambda args: "dd" in json.dumps(args), False),
        (lambda args: "dd" in str(args), False),
        (lambda args: (lambda command, cents: cents > 5000)(**args), False),
        (lambda _: "allow", False),
        (lambda **given: "rm" in given["command"], True),
        (lambda cents, most=5000: cents > most, False),
        (typed, False),
    ],
)
def test_a_rule_that_reads_what_it_is_given_decides(rule, asks, caplog):
    ran = []
    assert shell_with(rule, ran).run("Tidy up").status == ("waiting" if asks else "done")
    assert bool(ran) is not asks and not caplog.text


def refund(cents: int, context: ToolContext) -> str:
    context.deps.append(cents)
    return "Refunded."


def passing_it_on(cents: int, context: ToolContext) -> str:
    return refund(cents, context)


@pytest.mark.parametrize("function", [refund, passing_it_on])
def test_an_approval_is_not_spent_on_a_call_that_lacks_its_deps(function, tmp_path):
    agent = caller("react", [tool(function, name="refund", approval=True)], [[call("refund", cents=5)]])
    paid, store = [], tmp_path / "runs.db"
    [request] = agent.run("Refund", store=store, run_id="run", deps=paid).pending
    with pytest.raises(ConfigError, match="deps="):
        agent.resume("run", store=store, decisions={request.id: True})
    assert agent.resume("run", store=store).pending == [request]
    with pytest.raises(ConfigError, match="deps="):
        agent.resume("run", store=store, approve=lambda _: True)
    assert (agent.resume("run", store=store, deps=paid).status, paid) == ("done", [5])


def test_a_denial_and_tools_that_use_no_deps_need_none(tmp_path):
    def stamp(context: ToolContext) -> str:
        return context.idempotency_key

    tools = [tool(refund, approval=True), tool(stamp, approval=True), files(approval=True)]
    agent = caller(
        "react", tools, [[call("refund", cents=5), call("stamp"), call("write_file", path="a", content="b")]]
    )
    store = MemoryStore()
    pending = agent.run("Go", store=store, run_id="run", deps=[], workspace=tmp_path).pending
    decisions = {request.id: request.tool != "refund" for request in pending}
    assert agent.resume("run", store=store, decisions=decisions).usage.tool_calls == 2


@pytest.mark.parametrize(
    ("rule", "status"), [(True, "waiting"), (lambda text: "deny", "failed"), (lambda text: "allow", "done")]
)
def test_a_tool_that_serves_as_a_worker_keeps_its_approval(rule, status):
    sent, store = [], MemoryStore()
    agent = Chain([tool(lambda text: sent.append(text) or "Sent.", name="send", approval=rule)])
    result = agent.run("Hello", store=store, run_id="run")
    assert (result.status, bool(sent)) == (status, status == "done")
    agent.resume("run", store=store, approve=lambda _: True)
    assert sent == ["Hello"] * (status != "failed")
