"""AG-UI, read and written with the protocol's own types."""

import base64
import json
from contextlib import closing
from dataclasses import dataclass
from itertools import count

from ag_ui import core as ag
from pydantic import TypeAdapter

from patternry import Agent, Checked, Direct, Limits, Message, ModelError, ReAct, tool
from patternry.testing import ScriptedModel, call
from tests.web.rig import Client, site, until
from tests.web.test_chat_streaming import ANSWER, Halting

EVENT, NUMBERS = TypeAdapter(ag.Event), count()


class Thread:
    """Keeps its messages as a front end does, and checks the order of what it hears."""

    def __init__(self, client, agent, name="thread", query=""):
        self.client, self.path, self.name, self.messages = client, f"/ag-ui/{agent}{query}", name, []

    def say(self, content):
        self.messages.append(ag.UserMessage(id=f"m{next(NUMBERS)}", content=content))
        return self

    def body(self, resume=None):
        given = ag.RunAgentInput(thread_id=self.name, run_id=f"r{next(NUMBERS)}", messages=self.messages, resume=resume)
        return given.model_dump(by_alias=True)

    def events(self, resume=None):
        body, self._open = self.body(resume), set()
        with self.client.stream("POST", self.path, json=body) as reply:
            assert reply.status_code == 200, reply.read()
            for line in reply.iter_lines():
                if line.startswith("data: "):
                    event = EVENT.validate_json(line[6:])
                    assert not event.model_extra and getattr(event, "run_id", body["runId"]) == body["runId"]
                    assert event.model_dump(by_alias=True) == json.loads(line[6:]), "other clients fill in no defaults"
                    self._apply(event)
                    yield event

    def run(self, resume=None):
        first, *self.heard, last = self.events(resume)
        assert (first.type, self._open) == ("RUN_STARTED", set()) and last.type in ("RUN_FINISHED", "RUN_ERROR")
        return last

    def answer(self, interrupt, payload=None, status="resolved"):
        return self.run([ag.ResumeEntry(interrupt_id=interrupt.id, status=status, payload=payload)])

    def _apply(self, event):
        held = {message.id: message for message in self.messages}
        calls = {made.id: made for message in self.messages for made in getattr(message, "tool_calls", None) or ()}
        match event:
            case ag.TextMessageStartEvent(message_id=name):
                assert name not in held
                self._open.add(name)
                self.messages.append(ag.AssistantMessage(id=name, content=""))
            case ag.TextMessageContentEvent(message_id=name):
                assert name in self._open
                held[name].content += event.delta
            case ag.TextMessageEndEvent(message_id=name) | ag.ToolCallEndEvent(tool_call_id=name):
                self._open.remove(name)
            case ag.ToolCallStartEvent(tool_call_id=name, parent_message_id=parent):
                assert name not in calls
                self._open.add(name)
                if parent not in held:
                    self.messages.append(held.setdefault(parent, ag.AssistantMessage(id=parent)))
                made = ag.ToolCall(id=name, function=ag.FunctionCall(name=event.tool_call_name, arguments=""))
                held[parent].tool_calls = [*(held[parent].tool_calls or ()), made]
            case ag.ToolCallArgsEvent(tool_call_id=name):
                calls[name].function.arguments += event.delta
            case ag.ToolCallResultEvent(message_id=name, tool_call_id=made):
                assert made in calls
                self.messages = [message for message in self.messages if message.id != name]
                self.messages.append(ag.ToolMessage(id=name, tool_call_id=made, content=event.content))
            case ag.MessagesSnapshotEvent():
                self.messages = event.messages

    @property
    def shown(self):
        def calls(message):
            made = getattr(message, "tool_calls", None) or ()
            return [(each.function.name, json.loads(each.function.arguments)) for each in made]

        return [(message.role, message.content, *calls(message)) for message in self.messages]


@dataclass(frozen=True)
class Asking(Agent):
    async def solve(self, task, ctx):
        return f"Hello, {await ctx.ask_human('Who is it?')}."


def paying(script):
    paid = []

    @tool(approval=True)
    def pay(cents: int) -> str:
        """Pay."""
        paid.append(cents)
        return "paid"

    return ReAct([pay, "calculator"], model=ScriptedModel(script)), paid


def test_a_thread_is_a_session_whose_answers_stream_after_their_calls(tmp_path):
    aloud = Message(role="assistant", text="Let me see.", calls=(call("calculator", expression="6 * 7"),))
    model = Halting([aloud, ANSWER, "Again."])
    with site(tmp_path, agents={"a": ReAct(["calculator"], model=model)}) as client:
        thread = Thread(client, "a", query="?user=ada")
        thread.messages += [ag.UserMessage(id="old", content="Earlier."), ag.AssistantMessage(id="x", content="Yes.")]
        events = thread.say("What is 6 * 7?").events()
        next(event for event in events if getattr(event, "delta", "") == "First ")
        model.gate.open()
        *_, last = events
        assert (last.outcome.type, last.result) == ("success", ANSWER)
        assert thread.shown[3:] == [
            ("assistant", "Let me see.", ("calculator", {"expression": "6 * 7"})),
            ("tool", "42"),
            ("assistant", ANSWER),
        ]
        thread.say("And?").run()
        told = ["Earlier.", "Yes.", "What is 6 * 7?", "Let me see.", "42", ANSWER, "And?"]
        assert [message.text for message in model.requests[-1].messages] == told
        session = client.ok("GET", "/api/sessions/thread")
        assert (session["user"], len(session["runs"])) == ("ada", 2)
        assert client.post("/ag-ui/a?user=bob", json=thread.say("Mine?").body()).status_code == 403


def test_an_approval_is_an_interrupt_that_outlasts_a_restart_and_is_decided_once(tmp_path):
    agent, paid = paying([call("pay", cents=900), "Done."])
    with site(tmp_path, agents={"a": agent}) as client:
        thread = Thread(client, "a").say("Pay.")
        [interrupt] = thread.run().outcome.interrupts
    assert (interrupt.reason, interrupt.tool_call_id) == ("tool_call", thread.messages[-1].tool_calls[0].id)
    with site(tmp_path, agents={"a": agent}) as thread.client:
        for wrong in (None, "yes", {"approved": "no"}, {"approved": True, "editedArgs": {"cents": "many"}}):
            assert thread.answer(interrupt, wrong).code == "refused"
        assert thread.run().outcome.interrupts == [interrupt] and not paid
        for _ in range(2):
            assert thread.answer(interrupt, {"approved": True, "editedArgs": {"cents": 500}}).result == "Done."
        assert "already decided" in thread.answer(interrupt, {"approved": False}).message
    assert paid == [500]
    assert [entry[0] for entry in thread.shown] == ["user", "assistant", "tool", "assistant"]


def test_denying_abandoning_and_answering(tmp_path):
    agent, paid = paying(lambda asked: call("pay", cents=1) if asked.messages[-1].text == "Pay." else "Fine.")
    with site(tmp_path, agents={"a": agent, "asking": Asking()}) as client:
        denied, left, revoked = (Thread(client, "a", name).say("Pay.") for name in "abc")
        denied.answer(denied.run().outcome.interrupts[0], {"approved": False, "reason": "Too dear."})
        assert "Too dear." in denied.shown[2][1]
        [interrupt] = left.run().outcome.interrupts
        assert denied.answer(interrupt, {"approved": True}).code == "refused", "it is another thread's"
        assert left.say("Never mind.").answer(interrupt, status="cancelled").outcome.type == "success"
        assert [run["status"] for run in client.ok("GET", "/api/sessions/b")["runs"]] == ["done", "done"]
        waiting = revoked.run()
        client.ok("POST", f"/api/runs/{waiting.metadata['patternry']['run_id']}/cancel")
        assert revoked.answer(waiting.outcome.interrupts[0], {"approved": True}).outcome.type == "cancelled"
        assert revoked.shown[-1] == ("tool", "This call did not run.") and not paid

        answered, ignored = (Thread(client, "asking", name).say("Knock.") for name in "de")
        [question] = answered.run().outcome.interrupts
        assert (question.reason, question.message) == ("input_required", "Who is it?")
        assert answered.answer(question, "Ada").result == "Hello, Ada."
        assert ignored.answer(ignored.run().outcome.interrupts[0], status="cancelled").outcome.type == "cancelled"


def test_a_failure_is_an_error_and_asking_again_repeats_no_call(tmp_path):
    calls = []

    @tool
    def order() -> str:
        """Order."""
        calls.append(1)
        return "ordered"

    class Breaking(ScriptedModel):
        faults = [ModelError("The key was refused."), ModelError("The connection was lost.", retryable=True)]

        async def complete(self, request, on_text=None):
            if request.messages[-1].role == "tool" and self.faults:
                await on_text("Half an ")
                raise self.faults.pop(0)
            return await super().complete(request, on_text)

    with site(tmp_path, agents={"a": ReAct([order], model=Breaking([call("order"), "Ordered."]))}) as client:
        thread = Thread(client, "a").say("Order.")
        failed, work = thread.run(), [("user", "Order."), ("assistant", None, ("order", {})), ("tool", "ordered")]
        assert (failed.code, thread.shown) == ("failed", work) and "key was refused" in failed.message
        assert thread.run().result == "Ordered."
        assert (thread.shown, calls) == ([*work, ("assistant", "Ordered.")], [1])


def test_hanging_up_stops_the_run_and_asking_again_goes_on_with_it(tmp_path):
    model = Halting(lambda request: ANSWER)
    with site(tmp_path, agents={"a": Direct(model=model)}) as client:
        thread = Thread(client, "a").say("Go.")
        events = thread.events()
        next(event for event in events if event.type == "TEXT_MESSAGE_CONTENT")
        events.close()
        until(lambda: client.ok("GET", "/api/runs")[0]["status"] == "cancelled")
        model.gate.open()
        assert thread.run().outcome.type == "success"
        assert thread.shown == [("user", "Go."), ("assistant", ANSWER)] and len(client.ok("GET", "/api/runs")) == 1


def test_a_server_that_stops_says_so_and_the_next_one_answers(tmp_path, monkeypatch):
    monkeypatch.setattr("patternry.web.manager._DRAIN_SECONDS", 0)
    model = Halting(lambda request: ANSWER)
    with site(tmp_path, agents={"a": Direct(model=model)}) as client:
        thread = Thread(Client(client.url), "a").say("Go.")
        events = thread.events()
        next(event for event in events if event.type == "TEXT_MESSAGE_CONTENT")
    with closing(thread.client):
        assert [*events][-1].code == "unavailable"
    model.gate.open()
    with site(tmp_path, agents={"a": Direct(model=model)}) as thread.client:
        assert thread.run().result == ANSWER and thread.shown == [("user", "Go."), ("assistant", ANSWER)]


def test_what_stopped_short_is_no_success_and_a_blocked_answer_is_never_sent(tmp_path):
    looping = ScriptedModel(lambda request: call("clock") if request.tools else "My best guess.")
    agents = {
        "limit": ReAct(["clock"], model=looping, limits=Limits(tool_calls=0)),
        "needs_human": Checked(
            Direct(), rules=[lambda text: "No."], fallback="Sorry.", model=ScriptedModel(lambda request: "Secret.")
        ),
    }
    with site(tmp_path, agents=agents) as client:
        for status, text in (("limit", "My best guess."), ("needs_human", "Sorry.")):
            thread = Thread(client, status, status).say("Go.")
            assert (thread.run().code, thread.shown[-1]) == (status, ("assistant", text))
            assert "Secret" not in str(thread.heard)


def test_a_threads_turns_share_their_files_and_no_other_thread_sees_them(tmp_path):
    def reply(request):
        calls = {"Write.": call("write_file", path="a.txt", content="Kept."), "Read.": call("read_file", path="a.txt")}
        return calls.get(request.messages[-1].text, request.messages[-1].text)

    with site(tmp_path, agents={"a": ReAct(["files"], model=ScriptedModel(reply))}) as client:
        thread = Thread(client, "a")
        assert thread.say("Write.").run().outcome.type == "success"
        assert "Kept." in thread.say("Read.").run().result
        assert "Kept." not in Thread(client, "a", "other").say("Read.").run().result


def test_a_document_is_read_and_an_address_is_refused(tmp_path):
    model = ScriptedModel(["Read."])
    notes = ag.DataSource(value=base64.b64encode(b"Chains: 4").decode(), mime_type="text/plain")
    with site(tmp_path, agents={"a": Direct(model=model)}) as client:
        Thread(client, "a").say([ag.TextPart(text="How many?"), ag.DocumentPart(source=notes)]).run()
        assert "Chains: 4" in model.requests[0].messages[-1].text
        for content in (
            [ag.ImagePart(source=ag.UrlSource(value=f"{client.url}/healthz"))],
            [ag.AudioPart(source=notes)],
            " ",
        ):
            assert client.post("/ag-ui/a", json=Thread(client, "a").say(content).body()).status_code == 422
        assert client.post("/ag-ui/a", json=Thread(client, "a").body()).status_code == 422
        assert client.post("/ag-ui/nobody", json=Thread(client, "a").say("Hi.").body()).status_code == 404
