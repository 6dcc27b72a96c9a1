"""A tool call that the server left as text runs, or is asked for again. It is never the answer."""

import re
from dataclasses import dataclass

import pytest

from patternry import Autonomous, Direct, LLMCompiler, MemoryStore, Message, ReAct, Reply, ReWOO, replay, tool
from patternry.patterns import BUILT_IN
from patternry.testing import FakeProvider, ScriptedModel, call
from tests.leaked_calls import CALL, FORMS
from tests.patterns.harness import Case

HERMES = f"<tool_call>{CALL}</tool_call>"
each_protocol = pytest.mark.parametrize("protocol", ["native", "json", "text"])


@pytest.fixture
def ran():
    return []


@pytest.fixture
def add(ran):
    def add(a: int, b: int) -> int:
        ran.append((a, b))
        return a + b

    return add


@each_protocol
@pytest.mark.parametrize("form", FORMS)
def test_a_whole_call_runs(form, protocol, add, ran):
    result = ReAct([add], protocol=protocol, model=ScriptedModel([FORMS[form], "It is 3."])).run("1 + 2?")
    assert (result.status, result.text, ran) == ("done", "It is 3.", [(1, 2)])


@pytest.mark.parametrize("lead", ["Adding. ", "I'll use the tool:\n", "<think>Hm.</think>", "One moment\n\n"])
@pytest.mark.parametrize("form", ["hermes", "bare", "pythonic"])
def test_a_call_runs_after_a_few_words(lead, form, add, ran):
    assert ReAct([add], model=ScriptedModel([lead + FORMS[form], "3"])).run("1 + 2?").text == "3"
    assert ran == [(1, 2)]


@pytest.mark.parametrize(
    "leaked",
    [
        "<function=note><parameter=text>\n{}\n</parameter></function>",
        '<|tool_call>call:note{{text:<|"|>{}<|"|>}}<tool_call|>',
        "[note(text={!r})]",
    ],
)
@pytest.mark.parametrize("text", ["42", 'a, b: "c" (d]\n  <b>e</b>'])
def test_text_arguments_arrive_as_written(leaked, text, ran):
    def note(text: str) -> None:
        ran.append(text)

    ReAct([note], model=ScriptedModel([leaked.format(text), "Done."])).run("Note it")
    assert ran == [text]


@each_protocol
@pytest.mark.parametrize(
    "text",
    [
        HERMES[:-20],
        CALL[:-5],
        "<tool_call>",
        HERMES + HERMES[:-20],
        FORMS["qwen-coder"].partition("<parameter=b>")[0],
        FORMS["qwen-coder"].replace("</parameter>", "", 1),
        "[add(a=1, b=",
        "[add(a=1, b=open('x'))]",
        "<|python_tag|>import math",
        f"{HERMES}\nThe result is 9.",
        f"Final Answer: {HERMES}",
        f"Here is an example.\n{HERMES}",
        f"Let me show you: {HERMES}",
        f"I won't run this.\n{HERMES}",
        f"Checking what the file contains:\n{HERMES}",
    ],
)
def test_a_broken_or_doubtful_call_is_asked_for_again_and_then_fails(text, protocol, add, ran):
    model = ScriptedModel([text] * 3)
    result = ReAct([add], protocol=protocol, model=model).run("1 + 2?")
    assert (result.status, result.text, ran, len(model.requests)) == ("failed", "", [], 3)


def test_no_call_runs_from_a_reply_that_was_cut_off(add, ran):
    cut_off = Reply(message=Message(role="assistant", text=HERMES), finish="length")
    assert (ReAct([add], model=ScriptedModel([cut_off, "3"])).run("1 + 2?").text, ran) == ("3", [])


@each_protocol
@pytest.mark.parametrize(
    "text",
    [
        f"```\n{HERMES}\n```",
        f"Try it.\n~~~xml\n{FORMS['qwen-coder']}\n~~~",
        f"`{HERMES}`",
        f"Qwen wraps it in {HERMES} and the server parses that.",
        f"A call looks like this:\n\n{FORMS['qwen-coder-unwrapped']}\n\nThe server parses it.",
        f"The page says: {HERMES}",
        f"{HERMES} is how Hermes calls a tool.",
        f"I found this.\n> {HERMES}",
        f"I found this.\n\n    {HERMES}",
        "<tool_call> opens a call, and [TOOL_CALLS] does so for Mistral.",
        "See [add(a, b)](https://example.com).",
    ],
)
def test_quoted_markup_stays_an_answer(text, protocol, add, ran):
    result = ReAct([add], protocol=protocol, model=ScriptedModel([text])).run("How are calls written?")
    assert (result.status, result.text, ran) == ("done", text, [])


def test_data_that_resembles_a_call_stays_an_answer(add):
    @dataclass
    class Job:
        name: str
        parameters: dict[str, int]

    job = '{"name": "backup", "parameters": {"days": 7}}'
    assert ReAct([add], output=Job, model=ScriptedModel([job])).run("A job").output == Job("backup", {"days": 7})
    assert Direct(model=ScriptedModel([CALL])).run("Write a call as JSON").text == CALL


def test_a_typed_answer_is_not_taken_from_a_call():
    assert Direct(output=list[int], model=ScriptedModel(["[TOOL_CALLS]f[ARGS][1]", "[3]"])).run("Go").output == [3]


@pytest.mark.parametrize("form", ["hermes", "bare", "pythonic"])
def test_the_closing_answer_is_no_call(form, add, ran):
    model = ScriptedModel([call("add", a=5, b=5), FORMS[form], "It is 10."])
    result = ReAct([add], max_steps=1, model=model).run("Add")
    assert (result.status, result.text, ran) == ("limit", "It is 10.", [(5, 5)])


@pytest.mark.parametrize("pattern", BUILT_IN)
async def test_no_pattern_answers_with_a_call(pattern):
    case = Case(pattern)
    sound = case.agent()
    await case.run(sound)
    for good_replies in {0, len(sound.model.requests) - 1}:
        left = iter(range(good_replies))
        result = await case.run(
            case.agent(lambda r, left=left: HERMES if next(left, None) is None else case.respond(r))
        )
        assert "tool_call" not in result.text and '"arguments"' not in result.text


@pytest.mark.parametrize(
    ("pattern", "last"),
    [(ReWOO, "3"), (LLMCompiler, "3"), (Autonomous, '<function=finish>{"response": "3"}</function>')],
)
def test_patterns_with_a_form_of_their_own_run_it_too(pattern, last, add, ran):
    result = pattern([add], model=ScriptedModel([HERMES, last])).run("1 + 2?")
    assert (result.status, result.text, ran) == ("done", "3", [(1, 2)])


def test_the_provider_gets_back_real_calls_with_ids_of_their_own(add):
    with FakeProvider([f"Adding.\n{HERMES}\n{HERMES}", HERMES, "3"]) as server:
        result = ReAct([add], model=server.model()).run("1 + 2?")
    ids = [made.id for message in result.messages for made in message.calls]
    assert ids == [message.call_id for message in result.messages if message.role == "tool"]
    assert len(set(ids)) == 3 and all(re.fullmatch("[0-9a-z]{9}", each) for each in ids)
    assert [message.text for message in result.messages if message.role == "assistant"] == ["Adding.", "", "3"]


def test_it_waits_for_approval_resumes_and_replays(add, ran):
    store, agent = MemoryStore(), ReAct([tool(add, approval=True)], model=ScriptedModel([HERMES, "3"]))
    waiting = agent.run("1 + 2?", store=store)
    assert (waiting.status, waiting.pending[0].arguments, ran) == ("waiting", {"a": 1, "b": 2}, [])
    result = agent.resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: True})
    assert replay(agent, result.run_id, store=store).messages == result.messages
    assert (result.text, ran) == ("3", [(1, 2)])


def test_its_streamed_text_is_taken_back(add):
    shown = ""
    for event in ReAct([add], model=ScriptedModel([HERMES, "It is 3."])).stream("1 + 2?"):
        shown = "" if event.kind == "retract" else shown + event.text * (event.kind == "text")
    assert shown == "It is 3."
