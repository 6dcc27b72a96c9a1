from dataclasses import dataclass

import pytest

from patternry import (
    Agent,
    CodeExecutor,
    ConfigError,
    Direct,
    GroupChat,
    Human,
    MemoryStore,
    Message,
    ReAct,
    Reply,
    replay,
)
from patternry.testing import FakeProvider, ScriptedModel, call
from tests.patterns.teams.helpers import python, says, speakers

REFUSAL = Reply(message=Message(role="assistant", text="No."), finish="refusal")


def chosen_by(names, *replies):
    with ScriptedModel(replies) as selector:
        return speakers(GroupChat([says(name, "Hi. TERMINATE") for name in names], model=selector).run("Greet"))[0]


def test_every_message_goes_to_all_members_as_history():
    @dataclass(frozen=True)
    class Echo(Agent):
        async def solve(self, task, ctx):
            return " | ".join(f"{turn.role}/{turn.name}/{turn.text}" for turn in task.history) + " TERMINATE"

    result = GroupChat([says("ann", "ann: A"), says("bob", "B"), Echo()], "round_robin").run("Go")
    assert result.text == "user//Go | assistant/ann/A | assistant/bob/B"


def test_other_speakers_are_labelled_user_turns_and_no_name_goes_on_the_wire():
    with FakeProvider(["One.", "Two.", "Three.", "Four. TERMINATE"]) as server:
        members = [Direct(name="Dr. Ana María"), Direct(name="R&D <lead>")]
        order = [members[0], members[1], members[1], members[0]]
        GroupChat(members, lambda messages: order[len(messages) - 1], model=server.model()).run("Count")
        sent = [request.body["messages"] for request in server.received]
    assert [messages[-1]["role"] for messages in sent] == ["user"] * 4
    assert not any("name" in message for messages in sent for message in messages)
    assert "Dr. Ana María: One." in str([message for message in sent[1] if message["role"] == "user"])
    assert [message["content"] for message in sent[3] if message["role"] == "assistant"] == ["One."]


@pytest.mark.parametrize(
    "message", ["Done. TERMINATE", "Done.\r\n\r\nTERMINATE\r\n", "Done. **TERMINATE**", "Done. `TERMINATE`."]
)
def test_the_stop_word_ends_the_chat_and_is_left_out(message):
    result = GroupChat([says("ann", message), says("bob")], "round_robin").run("Say TERMINATE")
    assert (result.status, result.text, speakers(result)) == ("done", "Done.", ["ann"])


@pytest.mark.parametrize(
    "message",
    [
        "Do not TERMINATE yet",
        "Do not TERMINATE.",
        "I won't say TERMINATE",
        "Shall I TERMINATE?",
        "The process may terminate",
        "EXTERMINATE",
        "Send SIG_TERMINATE",
        "```python\nstate = TERMINATE\n```",
        "```python\nstate = TERMINATE```",
        "```python\nstate = TERMINATE",
        "<think>I could TERMINATE</think>Not yet.",
    ],
)
def test_a_mention_of_the_stop_word_does_not(message):
    result = GroupChat([says("ann", message), says("bob", "Bye. TERMINATE")], "round_robin").run("Say TERMINATE")
    assert result.text == "Bye."


def test_a_bare_stop_word_leaves_the_last_message_as_the_answer():
    assert GroupChat([says("ann", "42"), says("bob", "TERMINATE")], "round_robin").run("Go").text == "42"


def test_code_runs_before_the_chat_can_end_and_its_output_cannot_end_it(tmp_path):
    coder = says("coder", python("print('TERMINATE')") + "\nTERMINATE", "It works. TERMINATE")
    result = GroupChat([coder, CodeExecutor(tmp_path)], "round_robin").run("Go")
    assert (result.text, speakers(result)) == ("It works.", ["coder", "code-executor", "coder"])


@pytest.mark.parametrize(("code", "answer"), [("print(42)", "42"), ("1 / 0", "")])
def test_an_executor_can_open_the_chat_and_only_its_output_can_be_the_answer(tmp_path, code, answer):
    result = GroupChat([CodeExecutor(tmp_path)], max_turns=1).run(f"Run this:\n{python(code)}")
    assert (result.usage.tool_calls, result.text) == (1, answer)


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        ("<think>Ann or Bob?</think>Cy", "Cy"),
        ("Next: Writer-2.", "Writer-2"),
        ("writer", "Writer"),
        ("['Dr. Ana María']", "Dr. Ana María"),
        ('{"why": "Ann and Bob have spoken", "speaker": "cy"}', "Cy"),
        ("Ann has spoken.\n**Next speaker:** Bob\nHe can help Cy.", "Bob"),
    ],
)
def test_the_selectors_choice_is_read_leniently(reply, name):
    assert chosen_by(["Ann", "Bob", "Cy", "Writer", "Writer-2", "Dr. Ana María"], reply) == name


def test_an_ambiguous_choice_is_asked_for_again_and_then_the_next_in_order_speaks(caplog):
    names = ["Ann", "Writer", "Writer-2"]
    assert chosen_by(names, "Writer or Writer-2", "Writer-2") == "Writer-2"
    assert chosen_by(names, "Writer or Writer-2", "Nobody", "Zed") == "Ann"
    assert "next in order speaks: Ann" in caplog.text


def test_the_selector_sees_descriptions_and_the_chat_but_no_instructions():
    ann = says("ann", "First.", "TERMINATE", description="Knows tides.", instructions="Private.")
    selector = ScriptedModel(["ann", "ann"])
    GroupChat([ann, says("bob")], models={"selector": selector}).run("Go")
    assert "ann: First." in selector.prompts[1]
    assert "- ann: Knows tides." in selector.prompts[1]
    assert "Private." not in selector.prompts[1]
    assert selector.requests[0].schema["properties"]["speaker"]["enum"] == ["ann", "bob"]


def test_a_small_selector_is_not_offered_the_last_speaker():
    selector = ScriptedModel(["bob", "cy"], native_tools=False)
    GroupChat([says("ann"), says("bob", "B"), says("cy", "TERMINATE")], model=selector).run("Go")
    assert selector.requests[1].schema["properties"]["speaker"]["enum"] == ["ann", "cy"]
    pair = GroupChat([says("ann", "A"), says("bob", "TERMINATE")], model=ScriptedModel(["ann"], native_tools=False))
    assert speakers(pair.run("Go")) == ["ann", "bob"]


def test_a_function_chooses_or_leaves_it_to_the_model_and_a_replay_does_not_ask_it():
    asked, store = [], MemoryStore()

    async def bob_first(messages):
        asked.append([message.name for message in messages])
        return None if messages[-1].name else "bob"

    chat = GroupChat([says("ann", "A TERMINATE"), says("bob", "B")], bob_first, model=ScriptedModel(["ann"]))
    result = chat.run("Go", store=store)
    assert speakers(replay(chat, result.run_id, store=store)) == ["bob", "ann"]
    assert asked == [[""], ["", "bob"]]
    with pytest.raises(ConfigError, match="Did you mean 'bob'"):
        GroupChat([Direct(name="bob")], lambda messages: "bobb").run("Go")


def test_a_condition_or_the_turn_limit_ends_it():
    def add_one(text):
        return int(text) + 1

    done = GroupChat([add_one], until=lambda messages: messages[-1].text == "3").run("0")
    short = GroupChat([add_one], max_turns=2).run("0")
    assert [(done.status, done.text), (short.status, short.text)] == [("done", "3"), ("limit", "2")]


def test_a_person_is_shown_what_is_new_and_can_end_the_chat():
    chat = GroupChat([says("ann", "Red?", "Green?"), Human(name="owner")], "round_robin")
    first = chat.run("Pick a colour")
    assert first.pending[0].question.startswith("Pick a colour\n\nann: Red?")
    second = chat.resume(first.run_id, decisions={first.pending[0].id: "No."})
    assert second.pending[0].question.startswith("ann: Green?")
    assert chat.resume(first.run_id, decisions={second.pending[0].id: "TERMINATE"}).text == "Green?"


def test_a_member_finishes_its_calls_before_the_next_one_speaks():
    def add(a: int, b: int) -> int:
        return a + b

    model = ScriptedModel([[call("add", a=1, b=2), call("transfer_to_bob")], "It is 3."])
    bob = says("bob", "TERMINATE")
    GroupChat([ReAct([add], name="ann", model=model), bob], "round_robin").run("Add")
    results = [message for message in model.requests[1].messages if message.role == "tool"]
    assert [(message.name, message.is_error) for message in results] == [("add", False), ("transfer_to_bob", True)]
    assert not any(message.calls or message.role == "tool" for message in bob.model.requests[0].messages)


def test_a_whole_team_can_be_a_member():
    inner = GroupChat([says("cy", "Draft."), says("di", "Agreed: 42. TERMINATE")], "round_robin", name="lab")
    result = GroupChat([says("ann", "Lab?"), inner, says("bob", "Thanks. TERMINATE")], "round_robin").run("Go")
    assert [turn["text"] for turn in result.state["turns"]] == ["Lab?", "Agreed: 42.", "Thanks. TERMINATE"]
    assert "ann: Lab?" in inner.members[0].model.prompts[0]


def test_the_others_go_on_when_a_member_fails_and_its_error_is_no_answer():
    def broken(text):
        raise OSError("disk full")

    result = GroupChat([says("ann", "42"), broken, says("bob", "TERMINATE")], "round_robin").run("Go")
    assert (result.text, result.state["turns"][1]["status"]) == ("42", "failed")
    result = GroupChat([says("ann", REFUSAL), broken], "round_robin").run("Go")
    assert (result.status, result.text, "disk full" in result.reason) == ("failed", "", True)


def test_each_turn_is_an_event_and_only_the_answer_is_text():
    events = list(GroupChat([says("ann", "A"), says("bob", "B TERMINATE")], "round_robin").stream("Go"))
    assert [(e.data["speaker"], e.text) for e in events if e.kind == "turn"] == [("ann", "A"), ("bob", "B TERMINATE")]
    assert "".join(event.text for event in events if event.kind == "text") == "B"


def test_unnamed_members_are_numbered():
    result = GroupChat([Direct(), Direct()], "round_robin", 2, model=ScriptedModel(["A", "B"])).run("Go")
    assert speakers(result) == ["direct", "direct-2"]


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"members": [Direct(name="Ann"), Direct(name="ann")]}, "Two members"),
        ({"members": Direct()}, "is a list"),
        ({"members": [Direct]}, "instance"),
        ({"selector": "round-robin"}, "Did you mean 'round_robin'"),
        ({"until": "DONE"}, "function"),
        ({"max_turns": 0}, "max_turns"),
    ],
)
def test_wrong_settings_are_refused(fields, advice):
    with pytest.raises(ConfigError, match=advice):
        GroupChat(**fields)


def test_of_the_default_members_only_the_reviewer_is_told_how_to_end_the_chat():
    model = ScriptedModel(["42", "Yes, 42. TERMINATE"])
    result = GroupChat(selector="round_robin", model=model).run("Go")
    assert (speakers(result), ["TERMINATE" in prompt for prompt in model.prompts]) == (
        ["solver", "reviewer"],
        [False, True],
    )


def test_lambdas_are_numbered_like_other_members_without_a_name():
    chat = GroupChat([lambda _: "One.", lambda _: "Two. TERMINATE"], "round_robin")
    speakers = [event.agent for event in chat.stream("Count") if event.kind == "agent_start"]
    assert speakers[-2:] == ["lambda", "lambda-2"]
