"""The Chat screen, in Chromium."""

import base64
import re

from playwright.sync_api import expect

from patternry import Direct, Message, ModelError, ReAct
from patternry.testing import ScriptedModel, call
from tests.web.rig import site, until
from tests.web.test_agui import Asking, Thread, paying
from tests.web.test_chat_streaming import ANSWER, Halting
from tests.web.test_page import MARKUP, assert_inert, press, region, visit

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def box(page):
    return page.get_by_label("Message", exact=True)


def say(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def turns(page):
    return page.get_by_role("article", name="Turn")


def replies(page):
    return page.locator(".reply:visible")


def heard(model):
    return [message.text for message in model.requests[-1].messages]


def echoing():
    return ScriptedModel(lambda request: f"You said: {request.messages[-1].text}")


def test_a_conversation_streams_shows_its_calls_and_is_there_to_go_back_to(page, tmp_path):
    aloud = Message(role="assistant", text="Let me see.", calls=(call("calculator", expression="6 * 7"),))
    model = Halting([aloud, ANSWER, f"**Bold** {MARKUP}"])
    with site(tmp_path, agents={"sums": ReAct(["calculator"], model=model), "echo": Direct(model=echoing())}) as client:
        visit(page, client, "agents/sums")
        page.get_by_role("main").get_by_role("link", name="Chat").click()
        say(page, "What is 6 * 7?")
        expect(replies(page)).to_have_text("First")
        expect(page.locator(".remark")).to_have_text("Let me see.")
        page.locator(".tool-call summary").click()
        expect(page.locator(".tool-call .result")).to_have_text("42")
        box(page).fill("Half a thought")
        page.reload()
        expect(replies(page)).to_have_text("First")
        expect(box(page)).to_have_value("Half a thought")
        model.gate.open()
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        say(page, MARKUP)
        expect(replies(page)).to_have_text([ANSWER, f"Bold {MARKUP}"])
        assert heard(model) == ["What is 6 * 7?", "Let me see.", "42", ANSWER, MARKUP]
        assert_inert(page)

        page.get_by_role("link", name="New conversation").click()
        expect(turns(page)).to_have_count(0)
        page.get_by_label("Agent", exact=True).select_option("echo")
        say(page, "Other.")
        expect(replies(page)).to_have_text("You said: Other.")
        page.get_by_role("link", name="What is 6 * 7?").click()
        expect(turns(page)).to_have_count(2)
        expect(page.get_by_label("Agent", exact=True)).to_have_value("sums")
        page.get_by_role("link", name="View run").first.click()
        expect(region(page, "Answer")).to_contain_text(ANSWER)
        page.get_by_role("link", name="Session").click()
        expect(turns(page)).to_have_count(2)
        press(page, "Delete")
        press(page, "Delete")
        expect(page.get_by_role("heading", name="New conversation")).to_be_visible()
        assert [run["task"] for run in client.ok("GET", "/api/runs")] == ["Other."]


def test_by_keyboard_on_a_narrow_screen_a_call_is_changed_and_approved_after_a_later_turn(page, tmp_path):
    agent, paid = paying([call("pay", cents=900), "We open at nine.", "Paid " + "x" * 200])
    page.set_viewport_size({"width": 360, "height": 640})
    page.emulate_media(color_scheme="dark")

    def reach(target):
        for _ in range(30):
            if target.evaluate("element => element === document.activeElement"):
                return page.keyboard.press("Enter")
            page.keyboard.press("Shift+Tab")
        raise AssertionError(f"Tab never gets to {target}")

    with site(tmp_path, agents={"desk": agent, "asking": Asking()}) as client:
        visit(page, client, "chat?agent=desk")
        expect(box(page)).to_be_focused()
        page.keyboard.type("Pay.\n")
        expect(region(page, "Approval")).to_contain_text("900")
        page.keyboard.type("When do you open?\n")
        expect(replies(page)).to_have_text("We open at nine.")
        reach(page.get_by_role("button", name="Edit arguments"))
        page.keyboard.press("Control+a")
        page.keyboard.type("500")
        reach(page.get_by_role("button", name="Approve", exact=True))
        expect(turns(page).first.locator(".reply")).to_contain_text("Paid")
        expect(page.locator(".tool-call summary")).to_have_text(re.compile("pay.*500.*Approved"))
        expect(box(page)).to_be_focused()
        expect(page.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
        fits = "() => [...document.querySelectorAll('html, .transcript')].every(e => e.scrollWidth <= e.clientWidth)"
        assert paid == [500] and page.evaluate(fits)

        reach(page.get_by_role("button", name="Chats"))
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="New conversation")).to_be_visible()
        page.get_by_label("Agent", exact=True).select_option("asking")
        say(page, "Knock.")
        page.get_by_label("Your answer").fill("Ada")
        page.keyboard.press("Control+Enter")
        expect(replies(page)).to_have_text("Hello, Ada.")
        expect(page.locator(".bubble")).to_have_text(["Knock.", "Ada"])


def test_a_message_to_a_turn_under_way_is_read_by_it_or_starts_the_next(page, tmp_path):
    looking = Message(role="assistant", text="First a look.", calls=(call("calculator", expression="1"),))
    early, late = Halting([looking, "In blue."]), Halting([ANSWER, "In red."])
    with site(tmp_path, agents={"early": ReAct(["calculator"], model=early), "late": Direct(model=late)}) as client:
        for name, model, answers in (("early", early, ["In blue."]), ("late", late, [ANSWER, "In red."])):
            visit(page, client, f"chat?agent={name}")
            expect(turns(page)).to_have_count(0)
            say(page, "Paint it.")
            expect(replies(page)).to_have_text("First")
            say(page, "Mind the colour.")
            expect(page.get_by_text("Not read yet")).to_be_visible()
            model.gate.open()
            expect(replies(page)).to_have_text(answers)
            expect(page.locator(".bubble")).to_have_text(["Paint it.", "Mind the colour."])
            expect(page.get_by_text("Not read")).to_have_count(0)
            assert heard(model)[-1] == "Mind the colour."


def test_a_turn_that_was_stopped_or_failed_says_so_and_can_go_on(page, tmp_path):
    def reply(request):
        if len(model.requests) == 2:
            raise ModelError("The key was refused.")
        return ANSWER

    model = Halting(reply)
    with site(tmp_path, agents={"a": Direct(model=model)}) as client:
        visit(page, client, "chat?agent=a")
        say(page, "Go.")
        expect(replies(page)).to_have_text("First")
        page.evaluate("() => { const { now } = Date; Date.now = () => now() + 120_000; }")
        expect(turns(page)).to_contain_text("Nothing new for 2m")
        say(page, "And this.")
        expect(page.get_by_text("Not read yet")).to_be_visible()
        page.keyboard.press("Escape")
        expect(turns(page)).to_contain_text("Stopped.")
        expect(page.get_by_text("Not read", exact=True)).to_be_visible()
        assert client.ok("GET", "/api/runs")[0]["status"] == "cancelled"
        model.gate.open()
        press(page, "Go on")
        expect(turns(page)).to_contain_text("The key was refused.")
        press(page, "Try again")
        expect(replies(page)).to_have_text([ANSWER, ANSWER])
        assert heard(model) == ["Go.", ANSWER, "And this."]


def test_a_restart_in_mid_turn_loses_neither_the_turn_nor_a_message(page, tmp_path, monkeypatch):
    monkeypatch.setattr("patternry.web.manager._DRAIN_SECONDS", 0)
    with site(tmp_path, agents={"a": Direct(model=Halting([ANSWER]))}) as client:
        visit(page, client, "chat?agent=a")
        say(page, "One.")
        expect(replies(page)).to_have_text("First")
    say(page, "Two.")
    expect(page.locator(".composer")).to_contain_text("The server cannot be reached.")
    expect(box(page)).to_have_value("Two.")
    with site(tmp_path, agents={"a": Direct(model=echoing())}, port=client.base_url.port) as client:
        expect(replies(page)).to_have_text("You said: One.")
        expect(page.get_by_role("button", name="Stop")).to_be_hidden()
        page.route("**/api/runs?", lambda route: (route.fetch(), route.abort()), times=1)  # only the reply is lost
        press(page, "Send")
        expect(replies(page)).to_have_text(["You said: One.", "You said: Two."])
        expect(box(page)).to_have_value("Two.")
        press(page, "Send")
        until(lambda: "Two." not in page.evaluate("() => JSON.stringify(sessionStorage)"))
        assert len(client.ok("GET", "/api/runs")) == 2


def test_files_reach_the_model_and_one_that_cannot_loses_nothing(page, tmp_path):
    def attach(name, content):
        page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": content})

    model = ScriptedModel(["Read."])
    with site(tmp_path, agents={"a": Direct(model=model)}) as client:
        visit(page, client, "chat?agent=a")
        attach("huge.txt", b"x" * 6_400_000)
        expect(page.locator(".composer")).to_contain_text("nothing was added")
        for name, content in (("stock.txt", b"Chains: 4"), ("bike.png", PIXEL), ("noise.bin", bytes(range(256)))):
            attach(name, content)
        say(page, "How many?")
        expect(page.locator(".composer")).to_contain_text("Cannot read 'noise.bin'")
        expect(box(page)).to_have_value("How many?")
        press(page, "Remove noise.bin")
        press(page, "Send")
        expect(replies(page)).to_have_text("Read.")
        [asked] = model.requests[0].messages
        assert "Chains: 4" in asked.text and len(asked.images) == 1
        page.reload()
        expect(turns(page)).to_contain_text("stock.txt")
        expect(page.get_by_alt_text("Attached image")).to_have_js_property("naturalWidth", 1)


def test_a_long_session_from_elsewhere_opens_at_its_end_and_goes_on_as_its_user(page, tmp_path):
    stranger = Direct(name="stranger", model=echoing())
    for number in range(22):
        stranger.run(f"Turn {number}", session="a/b?c", user="ada", store=tmp_path / "runs.db")
    with site(tmp_path, agents={"a": Direct(model=echoing())}) as client:
        visit(page, client, "chat")
        page.get_by_role("link", name="Turn 0").click()
        expect(turns(page)).to_have_count(20)
        expect(turns(page).last).to_be_in_viewport()
        press(page, "Show earlier turns")
        expect(turns(page).first).to_contain_text("Turn 0")
        say(page, "Mine.")
        expect(page.locator(".composer")).to_contain_text("Choose an agent first.")
        page.get_by_label("Agent", exact=True).select_option("a")
        press(page, "Send")
        expect(page.get_by_text("You said: Mine.")).to_be_in_viewport()
        assert client.ok("GET", "/api/runs")[0]["user"] == "ada"


def test_a_thread_begun_over_ag_ui_is_approved_and_goes_on_in_chat(page, tmp_path):
    agent, paid = paying([call("pay", cents=900), "Paid.", "You are welcome."])
    with site(tmp_path, agents={"desk": agent}) as client:
        assert Thread(client, "desk").say("Pay.").run().outcome.type == "interrupt"
        visit(page, client, "chat")
        page.get_by_role("link", name="Pay.").click()
        region(page, "Approval").get_by_role("button", name="Approve", exact=True).click()
        expect(replies(page)).to_have_text("Paid.")
        say(page, "Thanks.")
        expect(replies(page)).to_have_text(["Paid.", "You are welcome."])
    assert paid == [900] and heard(agent.model)[0] == "Pay."
