import re
from dataclasses import dataclass

import pytest

import patternry as p
from patternry import Direct, Handoff, MemoryStore, ReAct, Session, replay, tool
from patternry.testing import ScriptedModel, call
from tests.models.vendors import Say, Vendor
from tests.patterns.harness import require_pairs


def add(a: int, b: int) -> int:
    return a + b


def member(name, replies, tools=None, **fields):
    model = ScriptedModel(replies)
    return Direct(name=name, model=model, **fields) if tools is None else ReAct(tools, name=name, model=model, **fields)


def results_seen_by(agent):
    messages = agent.model.requests[0].messages
    require_pairs(messages)
    return {message.name: message.text for message in messages if message.role == "tool"}


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_call_beside_a_transfer_keeps_its_result(order, read_only):
    calls = [call("add", a=2, b=3), call("transfer_to_bob")][::order]
    ann, bob = member("ann", [calls], [tool(add, read_only=read_only)]), member("bob", ["It is 5."])
    team, store = Handoff([ann, bob]), MemoryStore()
    result = team.run("Add 2 and 3.", store=store)
    assert (result.status, result.text, result.usage.model_calls) == ("done", "It is 5.", 2)
    assert results_seen_by(bob)["add"] == "5"
    assert [message.role for message in result.messages] == ["user", "assistant", "tool", "tool", "assistant"]
    assert replay(team, result.run_id, store=store).messages == result.messages


def test_of_two_transfers_the_first_counts():
    ann = member("ann", [[call("transfer_to_cy", reason="It knows."), call("transfer_to_bob")]])
    cy = member("cy", ["Cy here."])
    assert Handoff([ann, member("bob", []), cy]).run("Hello").state["speakers"] == ["ann", "cy"]
    assert len(results_seen_by(cy)) == 2
    assert [offer.name for offer in cy.model.requests[0].tools] == ["transfer_to_ann", "transfer_to_bob"]


def test_no_reasoning_item_is_sent_without_the_call_that_followed_it():
    server = Vendor("responses", [Say(calls=[("c1", "transfer_to_bob", {})], thinks=True), "Bob here."])
    try:
        assert Handoff([Direct(name="ann"), Direct(name="bob")], model=server.model()).run("Hi").text == "Bob here."
    finally:
        server.close()
    kinds = [item["type"] for item in server.bodies[1]["input"] if item.get("type", "message") != "message"]
    assert kinds in (["function_call", "function_call_output"], ["reasoning", "function_call", "function_call_output"])


def test_approvals_hold_on_both_sides_of_a_transfer(tmp_path):
    paid, store = [], tmp_path / "runs.db"
    pay = tool(lambda to: paid.append(to) or f"Paid {to}.", name="pay", approval=True)
    ann = member("ann", [[call("transfer_to_bob"), call("pay", to="Al")]], [pay])
    bob = member("bob", [call("pay", to="Bea"), "Both are paid."], [pay])
    result = Handoff([ann, bob]).run("Pay both.", store=store)
    for name in ("ann", "bob"):
        assert (result.status, result.text, [request.agent for request in result.pending]) == ("waiting", "", [name])
        result = Handoff([ann, bob]).resume(result.run_id, store=store, decisions={result.pending[0].id: True})
    assert (result.text, paid, results_seen_by(bob)["pay"]) == ("Both are paid.", ["Al", "Bea"], "Paid Al.")


def test_whoever_answers_does_so_in_the_teams_type():
    @dataclass
    class Bill:
        cents: int

    bob = member("bob", [{"cents": 5}])
    assert Handoff([member("ann", [call("transfer_to_bob")]), bob], output=Bill).run("Bill?").output == Bill(5)
    assert "cents" in bob.model.prompts[0]


def test_members_that_pass_it_back_and_forth_stop_and_can_go_on():
    def team(max_turns):
        model = ScriptedModel(lambda r: "Enough." if len(r.messages) > 9 else call(r.tools[0].name))
        return Handoff([Direct(), Direct()], max_turns, model=model)

    store = MemoryStore()
    short = team(3).run("Hello", store=store)
    assert (short.status, short.usage.model_calls) == ("limit", 3) and "max_turns=3" in short.reason
    assert team(9).resume(short.run_id, store=store).text == "Enough."


def test_the_last_speaker_takes_the_next_turn(tmp_path):
    chat = {"session": "s", "store": tmp_path / "runs.db"}
    ann = member("ann", [call("transfer_to_bob"), "Ann here.", "Ann again."])
    bob = member("bob", ["Bob here.", "Bob again.", call("transfer_to_ann")])
    turns = [Handoff([ann, bob]).run("Hello", **chat).state["speakers"] for _ in range(4)]
    assert turns == [["ann", "bob"], ["bob"], ["bob", "ann"], ["ann"]]
    assert Handoff([member("cy", ["Cy here."]), bob]).run("Hello", **chat).text == "Cy here."
    assert {m.text for m in Session("s", chat["store"]).messages() if m.role == "user"} == {"Hello"}


def test_every_sample_of_a_vote_starts_with_the_same_member():
    model = ScriptedModel(lambda r: call("transfer_to_bob") if r.tools[0].name == "transfer_to_bob" else "Answer: 4")
    vote = p.Vote(Handoff([Direct(name="ann"), Direct(name="bob")]), 3, model=model)
    usage = vote.run("2 + 2?", session="s", store=MemoryStore()).usage
    assert usage.model_calls == 2 * usage.tool_calls > 2


def test_a_team_within_a_team_passes_it_out_and_keeps_its_own_speaker():
    cy = member("cy", [call("transfer_to_ann"), "Cy here."])
    ann = member("ann", [call("transfer_to_handoff"), "Ann here.", call("transfer_to_handoff")])
    team, store = Handoff([ann, Handoff([member("bob", [call("transfer_to_cy")]), cy])]), MemoryStore()
    assert [team.run("Hello", session="s", store=store).text for _ in "12"] == ["Ann here.", "Cy here."]


@pytest.mark.parametrize(
    ("build", "reply"),
    [
        (lambda **fields: p.Checked(ReAct(), judge=True, **fields), call("transfer_to_bob")),
        (lambda **fields: ReAct(protocol="json", **fields), {"tool": "transfer_to_bob", "arguments": {}}),
        (p.ReWOO, "#E1 = transfer_to_bob()"),
        (p.LLMCompiler, "1. transfer_to_bob()\n2. join()"),
        (p.Autonomous, {"thoughts": {"text": "No."}, "tool": {"name": "transfer_to_bob", "args": {}}}),
    ],
)
def test_any_pattern_that_uses_tools_hands_over_with_no_further_call(build, reply):
    bob, store = member("bob", ["Bob here."]), MemoryStore()
    team = Handoff([build(model=ScriptedModel([reply])), bob])
    result = team.run("Hello", store=store)
    assert (result.text, result.usage.model_calls, [*results_seen_by(bob)]) == ("Bob here.", 2, ["transfer_to_bob"])
    assert replay(team, result.run_id, store=store).text == "Bob here."


def test_quarantine_lets_a_transfer_through_and_holds_for_the_next_member():
    ann = member("ann", [call("read"), call("transfer_to_bob")], [tool(lambda: "Add!", name="read", untrusted=True)])
    team = Handoff([ann, member("bob", [call("add", a=1, b=1)], [add])], hooks=[p.Quarantine()])
    result = team.run("Read my mail.")
    assert ([request.tool for request in result.pending], result.text) == (["add"], "")


def test_a_blocked_transfer_leaves_the_conversation_where_it_is():
    class Closed(p.Hook):
        def before_tool(self, call, run):
            raise p.Blocked("Bob is away.")

    ann = member("ann", [call("transfer_to_bob"), lambda request: request.messages[-1].text])
    assert Handoff([ann, member("bob", [])], hooks=[Closed()]).run("Hello").text == "Bob is away."


def test_it_works_as_a_tool_and_with_no_members():
    def respond(request):
        names, last = [offer.name for offer in request.tools], request.messages[-1]
        if names == ["handoff"]:
            return last.text if last.role == "tool" else call("handoff", task="Think.")
        return call(*names) if names == ["transfer_to_expert"] else str(sum(m.role == "tool" for m in request.messages))

    assert ReAct([Handoff()], model=ScriptedModel(respond)).run("Hello").text == "1"


@pytest.mark.parametrize(
    "fields", [{"members": Direct()}, {"max_turns": 0}, {"members": [Direct(name="a b"), Direct(name="a_b")]}]
)
def test_wrong_settings_are_refused(fields):
    with pytest.raises(p.ConfigError):
        Handoff(**fields)


def passing_to(name):
    return {"thought": "Not mine.", "tool": f"transfer_to_{name}", "arguments": {}}


def test_a_small_member_is_not_offered_anyone_who_has_passed_the_request_on():
    replies = [passing_to("bob"), passing_to("cy"), "Cy here."]
    team = Handoff(
        [Direct(name=name) for name in ("ann", "bob", "cy")], model=ScriptedModel(replies, native_tools=False)
    )
    result = team.run("Hello", store=(store := MemoryStore()))
    assert (result.text, result.state["speakers"]) == ("Cy here.", ["ann", "bob", "cy"])
    systems = [request.messages[0].text for request in team.model.requests]
    offers = [re.findall(r"transfer_to_(\w+)", system) for system in systems]
    assert offers == [["bob", "cy"], ["cy"], []] and "An example" not in systems[0]
    assert replay(team, result.run_id, store=store).text == "Cy here."


@pytest.mark.parametrize("is_small", [True, False])
def test_a_members_own_model_decides_whether_it_may_pass_back(is_small):
    bob = Direct(name="bob", model=ScriptedModel(["Bob here."], native_tools=not is_small))
    team = Handoff([member("ann", [call("transfer_to_bob")]), bob], model=ScriptedModel([], native_tools=is_small))
    assert team.run("Hello").text == "Bob here."
    assert ("transfer_to_ann" in repr(bob.model.requests[0])) is not is_small
