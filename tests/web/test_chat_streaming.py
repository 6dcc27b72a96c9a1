"""Which answers reach a chat client while the model still writes them."""

import asyncio
from dataclasses import dataclass, replace

import openai
import pytest

from patternry import (
    Agent,
    Chain,
    Checked,
    Dialogue,
    Direct,
    FanOut,
    Handoff,
    Hook,
    Message,
    ModelError,
    ReAct,
    Redact,
    ReWOO,
    Router,
)
from patternry.testing import ScriptedModel, call
from tests.web.rig import Gate
from tests.web.test_chat import QUESTION, answer, chat

ANSWER = "First second."


class Halting(ScriptedModel):
    """It stops after the first word of a reply that ends in the answer."""

    def __init__(self, replies):
        super().__init__(replies)
        self.gate = Gate()

    async def complete(self, request, on_text=None):
        async def relay(piece):
            await on_text(piece)
            if piece.endswith("First "):
                await self.gate.hold()

        return await super().complete(request, relay)


@dataclass(frozen=True)
class Promising(Agent):
    async def solve(self, task, ctx):
        await ctx.ask("Think it over.")
        return (await ctx.ask(task, final=True)).text


@dataclass(frozen=True)
class Shouting(Direct):
    async def solve(self, task, ctx):
        return (await super().solve(task, ctx)).upper()


class Signing(Hook):
    def after_run(self, text, run):
        return "Signed."


def pieces_of(official, model):
    stream = official.chat.completions.create(model=model, messages=QUESTION, stream=True)
    return filter(None, (chunk.choices[0].delta.content for chunk in stream))


def test_a_call_that_is_known_to_be_the_answer_streams_and_no_earlier_one_does(tmp_path):
    cases = {
        "react": (ReAct(), []),
        "chain": (Chain(), ["Working."]),
        "router": (Router({"a": Chain(), "b": Direct()}), [{"route": "a"}, "Working."]),
        "fan-out": (FanOut(), ["A", "B", "C"]),
        "dialogue": (Dialogue(rounds=1), ["A", "B"]),
        "rewoo": (ReWOO(["calculator"]), ["Plan: Multiply.\n#E1 = calculator[6 * 7]"]),
        "own": (Promising(), ["Working."]),
    }
    agents = {name: replace(agent, model=Halting([*before, ANSWER])) for name, (agent, before) in cases.items()}
    agents["thinking"] = Direct(model=Halting([f"<think> {'Hm, a > b. ' * 100}</think>\n\n{ANSWER}"]))
    with chat(tmp_path, agents=agents) as (official, _):
        for name, agent in agents.items():
            pieces = pieces_of(official.with_options(timeout=20), name)
            assert next(pieces) == "First ", name
            agent.model.gate.open()
            assert list(pieces) == ["second."], name


def test_a_reply_that_may_turn_into_a_call_streams_as_reasoning_and_only_the_answer_is_content(tmp_path):
    def aloud(made):
        return Halting([Message(role="assistant", text="Let me see.", calls=(made,)), ANSWER])

    agents = {
        "react": ReAct(["calculator"], model=aloud(call("calculator", expression="6 * 7"))),
        "handoff": Handoff([Direct(name="a"), Direct(name="b")], model=aloud(call("transfer_to_b"))),
    }
    with chat(tmp_path, agents=agents) as (official, _):
        for name, agent in agents.items():
            stream = official.chat.completions.create(model=name, messages=QUESTION, stream=True, timeout=20)
            deltas, reasoning = (chunk.choices[0].delta for chunk in stream), ""
            while not reasoning.endswith("First "):
                delta = next(deltas)
                assert not delta.content
                reasoning += getattr(delta, "reasoning_content", "")
            assert reasoning == "Let me see.\n\nFirst "
            agent.model.gate.open()
            assert "".join(delta.content or "" for delta in deltas) == ANSWER


def test_text_that_may_not_be_the_answer_is_never_sent(tmp_path):
    class Slow(ScriptedModel):
        async def complete(self, request, on_text=None):
            reply = await super().complete(request, on_text)
            await asyncio.sleep(0.05)  # room for what was emitted to reach the client
            return reply

    preamble = Message(role="assistant", text="Let me see.", calls=(call("calculator", expression="6 * 7"),))
    leak = '<tool_call>{"name": "calculator", "arguments": {}}</tool_call>'
    cases = {
        "tools": (ReAct(["calculator"]), [preamble, "42"], "42"),
        "checked": (Checked(Direct(), rules=[lambda text: "No."], fallback="Sorry."), lambda _: "Secret.", "Sorry."),
        "chain-check": (Chain([Direct()], checks=[lambda text: "No."]), ["Secret."], ""),
        "not-last": (Chain([Direct(), lambda text: "Other."]), ["Secret."], "Other."),
        "hook": (Chain([Direct()], hooks=[Signing()]), ["Secret."], "Signed."),
        "redact": (Direct(hooks=[Redact(r"\d+ \d+")]), ["It is 12 34."], "It is [redacted]."),
        "typed": (Chain([Direct()], output=list[int]), ["Forty-two.", "[42]"], "[42]"),
        "subclass": (Shouting(), ["Quiet."], "QUIET."),
        "leak": (Direct(), [leak, "42"], "42"),
    }
    agents = {name: replace(agent, model=Slow(script)) for name, (agent, script, _) in cases.items()}
    agents["judged"] = replace(agents["checked"], agent=ReAct(["calculator"]))
    judged = {"model": "judged", "messages": QUESTION, "stream": True}
    with chat(tmp_path, agents=agents) as (official, client):
        assert {name: answer(official, name, True)[0] for name in cases} == {
            name: case[2] for name, case in cases.items()
        }
        assert "Secret" not in client.post("/v1/chat/completions", json=judged).text


def test_a_reply_that_breaks_off_is_an_error_unless_the_next_try_begins_alike(tmp_path):
    class Breaking(ScriptedModel):
        gate = None

        async def complete(self, request, on_text=None):
            if self.gate:
                return await super().complete(request, on_text)
            self.gate = Gate()
            await on_text("First ")
            await self.gate.hold()
            raise ModelError("The connection was lost.", retryable=True)

    agents = {"alike": Direct(model=Breaking([ANSWER])), "other": Direct(model=Breaking(["Something else."]))}
    with chat(tmp_path, agents=agents) as (official, _):
        alike, other = pieces_of(official, "alike"), pieces_of(official, "other")
        assert next(alike) == next(other) == "First "
        for agent in agents.values():
            agent.model.gate.open()
        assert list(alike) == ["second."]
        with pytest.raises(openai.APIError, match="not the answer"):
            next(other)
