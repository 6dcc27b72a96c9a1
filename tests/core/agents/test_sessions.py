import asyncio
import json
from dataclasses import dataclass
from itertools import pairwise

import pytest

from patternry import (
    Agent,
    Blocked,
    Checked,
    ConfigError,
    Direct,
    Hook,
    MemoryStore,
    Message,
    ModelError,
    ReAct,
    Router,
    RunBusy,
    RunNotFound,
    Session,
    StoreError,
    Task,
    fork,
    replay,
    send,
    tool,
)
from patternry.testing import ScriptedModel, call
from tests.durable.helpers import trace_of
from tests.patterns.harness import DyingStore, require_pairs


def stock(part: str) -> int:
    return len(part)


@tool(approval=True)
def order(part: str) -> str:
    return f"Ordered {part}."


def respond(request):
    require_pairs(request.messages)
    last = request.messages[-1]
    verb, _, part = last.text.partition(" ")
    if verb == "Summarise":
        return "They talked."
    return call(verb, part=part) if request.tools and verb in ("stock", "order") else f"Re: {last.text}"


def clerk(**settings):
    return ReAct([stock, order], model=ScriptedModel(respond, **settings))


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else tmp_path / "runs.db"


def said(store):
    messages = Session("s", store).messages()
    require_pairs(messages)
    return [message.text or message.calls[0].name for message in messages]


def test_a_turn_sees_the_earlier_ones_and_begins_as_they_did(store):
    agent = clerk()
    turns = [agent.run(text, session="s", store=store) for text in ("stock chain", "Thanks", "stock chain")]
    assert said(store) == [
        "stock chain",
        "stock",
        "5",
        "Re: 5",
        "Thanks",
        "Re: Thanks",
        "stock chain",
        "stock",
        "5",
        "Re: 5",
    ]
    requests = [request.messages for request in agent.model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(requests))
    assert turns[-1].messages == Session("s", store).messages()
    assert [run.run_id for run in Session("s", store).runs()] == [turn.run_id for turn in turns]
    assert Session("s", store).usage().model_calls == 5
    for turn in turns:
        assert replay(clerk(), turn.run_id, store=store).messages == turn.messages
        assert clerk().resume(turn.run_id, store=store).text == turn.text
    assert len(said(store)) == 10


def test_a_fork_sees_the_history_and_is_no_turn(store):
    clerk().run("Hello", session="s", store=store)
    turn, agent = clerk().run("Again", session="s", store=store), clerk()
    forked = fork(agent, turn.run_id, at="1", store=store)
    assert agent.model.prompts == ["Hello\nRe: Hello\nAgain"] and len(said(store)) == 4
    Session("s", store).delete()
    assert replay(clerk(), forked.run_id, store=store).text == "Re: Again"


@pytest.mark.parametrize("wrap", [lambda agent: Checked(agent, judge=False), lambda agent: Router({"parts": agent})])
def test_a_wrapper_keeps_its_workers_calls(wrap, store):
    agent = wrap(clerk())
    agent = type(agent)(**{**vars(agent), "model": ScriptedModel(lambda _: "parts")})
    result = agent.run("stock chain", session="s", store=store)
    assert said(store) == ["stock chain", "stock", "5", "Re: 5"] and result.messages == Session("s", store).messages()


def test_a_model_without_native_tools_is_told_of_earlier_calls_in_words(store):
    clerk().run("stock chain", session="s", store=store)
    small = ScriptedModel(["Five."], native_tools=False)
    Direct(model=small).run("How many?", session="s", store=store)
    assert "stock returned: 5" in small.prompts[0] and {m.role for m in small.requests[0].messages} == {
        "user",
        "assistant",
    }


def test_a_turn_that_is_approved_at_once_reads_as_if_it_had_not_waited(store):
    turn = clerk().run("order bell", session="s", store=store)
    assert "waiting for a person" in said(store)[2]
    clerk().resume(turn.run_id, store=store, decisions={turn.pending[0].id: True})
    assert said(store) == ["order bell", "order", "Ordered bell.", "Re: Ordered bell."]


def test_the_user_talks_on_while_a_turn_waits(store):
    waiting, agent = clerk().run("order bell", session="s", store=store), clerk()
    assert agent.run("Any news?", session="s", store=store).status == "done"
    assert "waiting for a person's approval" in agent.model.prompts[0]
    clerk().resume(waiting.run_id, store=store)
    before = said(store)
    clerk().resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: True})
    assert len(before) == 6 and said(store)[:6] == before
    assert said(store)[6:] == [
        "(An update on my earlier message: order bell)",
        "order",
        "Ordered bell.",
        "Re: Ordered bell.",
    ]


def test_a_failed_turn_leaves_its_calls_and_no_error_text(store):
    broken = ReAct([stock], model=ScriptedModel([call("stock", part="chain"), ModelError("Secret trouble.")]))
    with pytest.raises(ModelError) as failure:
        broken.run("stock chain", session="s", store=store)
    assert said(store) == ["stock chain", "stock", "5", "(This failed before it was finished.)"]
    clerk().resume(failure.value.result.run_id, store=store)
    assert said(store) == ["stock chain", "stock", "5", "Re: 5"]


async def test_a_cancelled_turn_says_that_its_call_was_cut_off(store):
    began = asyncio.Event()

    async def stock(part: str) -> int:
        began.set()
        await asyncio.Event().wait()

    turn = asyncio.create_task(
        ReAct([stock], model=ScriptedModel(respond)).arun("stock chain", session="s", store=store)
    )
    await began.wait()
    with pytest.raises(RunBusy):
        await Session("s", store).adelete()
    turn.cancel()
    assert (await clerk().arun("Well?", session="s", store=store)).status == "done"
    assert "may or may not have taken effect" in said(store)[2]


async def test_turns_never_interleave(store):
    counter = Direct(model=ScriptedModel(lambda request: str(len(request.messages))))
    await asyncio.gather(*(counter.arun(f"Turn {n}", session="s", store=store) for n in range(12)))
    assert said(store)[1::2] == [str(2 * n + 1) for n in range(12)]


def test_a_summary_is_made_once_and_kept(store):
    agent = clerk(window=1500)
    turns = [agent.run(f"Turn {n} {'word ' * 20}", session="s", store=store) for n in range(30)]
    summaries = [prompt for prompt in agent.model.prompts if prompt.startswith("Summarise")]
    assert 2 <= len(summaries) <= 8 and sum("Turn 0 " in prompt for prompt in summaries) == 1
    assert "They talked." in agent.model.prompts[-1] and "Turn 0 " not in agent.model.prompts[-1]
    assert len(said(store)) == 60 and Session("s", store).usage().model_calls == 30 + len(summaries)
    assert all(replay(clerk(), turn.run_id, store=store).messages == turn.messages for turn in turns)


def test_a_turn_stores_no_more_for_a_longer_history():
    store = MemoryStore()
    turns = [clerk().run("stock chain", session="s", store=store) for _ in range(40)]
    sizes = [len(repr([r.data for r in trace_of(store, turn.run_id).past.records])) for turn in turns]
    assert sizes[-1] < sizes[2] * 1.05


def test_deleting_removes_its_runs_and_only_those(store):
    ours, theirs = (clerk().run("Hello", session=name, store=store) for name in ("s", "s/2"))
    Session("s", store).delete()
    assert said(store) == [] and len(Session("s/2", store).messages()) == 2 and trace_of(store, theirs.run_id)
    for gone in (lambda: trace_of(store, ours.run_id), Session("s", store).delete):
        with pytest.raises(RunNotFound):
            gone()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"store": None}, "kept in a store"),
        ({"user": "bob"}, "another user"),
        ({"user": None}, "another user"),
        ({"session": ""}, "1 to 200"),
        ({"session": "other", "run_id": "first"}, "another session"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(options, problem, store):
    usual = {"session": "s", "user": "ana", "store": store}
    clerk().run("Hello", run_id="first", **usual)
    with pytest.raises(ConfigError, match=problem):
        clerk().run("Hello", **usual | options)
    assert len(said(store)) == 2


def test_a_persons_answer_is_part_of_the_history(store):
    @dataclass(frozen=True)
    class Painter(Agent):
        async def solve(self, task, ctx):
            return f"Painted {await ctx.ask_human('Which colour?')}."

    Painter().run("Paint", session="s", store=store, approve=lambda _: "green")
    assert said(store) == ["Paint", "Which colour?", "green", "Painted green."]


def test_messages_go_through_json():
    messages = clerk().run("stock chain").messages
    assert [Message.from_dict(data) for data in json.loads(json.dumps([m.to_dict() for m in messages]))] == messages


def test_a_history_in_openais_form_keeps_its_calls():
    made = {"id": "c1", "type": "function", "function": {"name": "stock", "arguments": '{"part": "chain"}'}}
    history = [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Look"},
                {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            ],
        },
        {"role": "assistant", "content": None, "tool_calls": [made], "refusal": None},
        {"role": "tool", "tool_call_id": "c1", "content": "5"},
    ]
    system, asked, called, result = Task("Thanks", history=history).history
    assert (system.role, asked.text, len(asked.images), result.name, result.call_id) == (
        "system",
        "Look",
        1,
        "stock",
        "c1",
    )
    assert [(c.id, c.name, c.arguments) for c in called.calls] == [("c1", "stock", {"part": "chain"})]


class NoCards(Hook):
    def before_run(self, task, run):
        if "card" in task.text:
            raise Blocked("No cards.")


def test_a_blocked_message_reaches_no_later_turn(store):
    options = {"session": "s", "store": store, "hooks": [NoCards()]}
    assert clerk().run("My card is 4111", **options).status == "needs_human"
    waiting = clerk().run("order bell", **options)
    send(waiting.run_id, "Use card 4111", store=store)
    for _ in range(2):
        ended = clerk().resume(waiting.run_id, approve=lambda _: True, **options)
        assert (ended.status, ended.reason, ended.follow_up) == ("needs_human", "No cards.", None)
    (agent := clerk()).run("Hello", **options)
    assert "Ordered bell." in agent.model.prompts[0] and "4111" not in agent.model.prompts[0]


def test_an_update_holds_the_messages_that_were_sent_meanwhile(store):
    waiting = clerk().run("order bell", session="s", store=store)
    clerk().run("Hello", session="s", store=store)
    send(waiting.run_id, "To the new address", store=store)
    clerk().resume(waiting.run_id, store=store, approve=lambda _: True)
    assert said(store)[-3:] == ["Ordered bell.", "To the new address", "Re: To the new address"]


def test_a_call_that_was_cut_off_is_never_said_not_to_have_run():
    store = DyingStore(99)

    @tool(once=True)
    def order(part: str) -> None:
        store.writes_left = 0

    agent = ReAct([order], model=ScriptedModel(respond))
    with pytest.raises(StoreError):
        agent.run("order bell", session="s", store=store, run_id="run")
    store.revive()
    assert agent.resume("run", store=store).status == "waiting"
    assert "may or may not have taken effect" in said(store)[2]


def test_the_history_says_when_a_waiting_turn_was_deleted():
    store = MemoryStore()
    asyncio.run(store.delete(clerk().run("order bell", session="s", store=store).run_id))
    assert said(store)[-1] == "(It will not run.)" and len(said(store)) == 6
