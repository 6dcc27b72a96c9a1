"""An approval is only what a person saw and meant. In Chromium."""

import re

import pytest
from playwright.sync_api import expect

from patternry import Direct, ReAct, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import files
from tests.web.rig import TOKEN, Client, Gate, site
from tests.web.test_page import press, region, show_run, visit
from tests.web.test_runs import decide, held

PAID = []
LONG = 12345678901234567891


@tool(approval=True)
def pay(to: str, cents: int, urgent: bool = True, copies: tuple[str, ...] = ("books",)) -> str:
    """Pay."""
    PAID.append((to, cents, urgent))
    return "paid"


def paying(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("pay", to=last.text, cents=5, urgent=None)


PAYER = ReAct([pay], name="payer", model=ScriptedModel(paying))


@pytest.fixture
def page(tab):
    return tab


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("inbox")


@pytest.fixture(scope="module")
def server(home):
    writes = [call("write_file", path="a.txt", content=text) for text in ("one\ntwo\n", "one\n<b>2\n")]
    scribe = ReAct([files(approval=True)], model=ScriptedModel(writes))
    with site(home, agents={"payer": PAYER, "scribe": scribe}) as client:
        yield client


@pytest.fixture
def client(server):
    PAID.clear()
    yield server
    for entry in server.ok("GET", "/api/inbox"):
        server.post(f"/api/runs/{entry['run_id']}/cancel")


def waiting(client, *names):
    """The inbox lists the newest first."""
    return [client.settled(client.start("payer", name)) for name in reversed(names)][::-1]


def card(page, name):
    return page.locator(".request").filter(has_text=name)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fits_the_screen(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def without_updates(page):
    """As in a tab that is in the background, or between two polls."""
    page.evaluate("() => Object.defineProperty(document, 'hidden', { value: true, configurable: true })")


@pytest.mark.parametrize("width", [1400, 360])
def test_a_decided_card_keeps_its_place_so_a_second_click_approves_nothing(page, client, width):
    page.set_viewport_size({"width": width, "height": 1600})
    ann, bob, cem = waiting(client, "Ann", "Bob", "Cem")
    visit(page, client, "inbox")
    expect(region(page, "Approval")).to_have_count(3)
    place, approve = card(page, "Cem").bounding_box(), button(card(page, "Ann"), "Approve").bounding_box()
    button(card(page, "Ann"), "Approve").dblclick()
    expect(card(page, "Ann")).to_contain_text("Approved, just now")
    page.mouse.click(approve["x"] + 9, approve["y"] + 9)

    decide(client, bob["run_id"], bob["pending"][0], {"approve": False, "by": "sam", "reason": "Paid already"})
    expect(card(page, "Bob")).to_contain_text(re.compile("Denied by sam.*Paid already"))
    assert (card(page, "Cem").bounding_box(), fits_the_screen(page)) == (place, True)
    card(page, "Ann").get_by_role("link", name="Open the run").click()
    expect(page.locator(".heading")).to_contain_text(ann["run_id"])
    expect(page.locator(".answer")).to_have_text("paid")
    assert (PAID, client.run(cem["run_id"])["status"]) == ([("Ann", 5, True)], "waiting")


def test_a_stale_card_decides_nothing_and_says_so(page, client):
    ann, bob = waiting(client, "Ann", "Bob")
    visit(page, client, "inbox")
    expect(region(page, "Approval")).to_have_count(2)
    without_updates(page)
    decide(client, bob["run_id"], bob["pending"][0], {"approve": True, "by": "sam"})
    page.route("**/api/inbox?*", lambda route: route.abort())  # or the first refusal would bring both up to date
    client.ok("POST", f"/api/runs/{ann['run_id']}/cancel")
    button(card(page, "Ann"), "Approve").click()
    expect(card(page, "Ann")).to_contain_text("Yours had no effect. Not decided: the run was cancelled.")
    button(card(page, "Bob"), "Deny").click()
    expect(card(page, "Bob")).to_contain_text("Yours had no effect. Approved by sam")
    client.settled(bob["run_id"])
    assert (client.run(ann["run_id"])["status"], PAID) == ("cancelled", [("Bob", 5, True)])


def test_keys_do_what_the_focused_control_says_and_no_typed_reason_is_dropped(page, client):
    run_id = show_run(page, client, "payer", "Ann")
    expect(region(page, "Approval").locator("dt, dd")).to_have_text(
        ["to", "Ann", "cents", "5", "urgent (default)", "true", "copies (default)", '["books"]']
    )
    page.get_by_label("Decided by").fill("kim")
    page.keyboard.press("Enter")
    page.get_by_label("Reason for denying").fill("Only if it is not urgent")
    press(page, "Approve")
    expect(region(page, "Approval").get_by_role("alert")).to_contain_text("Press Deny, or clear it")
    assert client.run(run_id)["decisions"] == []
    page.get_by_label("Reason for denying").clear()
    button(page, "Approve").press("Control+Enter")
    expect(region(page, "Closed request")).to_contain_text("Approved by kim")
    expect(region(page, "Closed request")).to_be_focused()
    expect(page.locator(".answer")).to_have_text("paid")
    press(page, "Delete")
    button(page, "Close").press("Control+Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert (client.run(run_id)["status"], PAID) == ("done", [("Ann", 5, True)])


def test_arguments_are_edited_before_approving(page, client):
    show_run(page, client, "payer", "Ann")
    press(page, "Edit arguments")
    for typed, problem in (("five", "Write cents as JSON"), ('"five"', "do not fit pay")):
        page.get_by_label("cents").fill(typed)
        press(page, "Approve")
        expect(region(page, "Approval").get_by_role("alert")).to_contain_text(problem)
    page.get_by_label("cents").fill(str(LONG))
    page.get_by_label("urgent").fill("false")
    press(page, "Approve")
    expect(region(page, "Closed request")).to_contain_text(re.compile(f"with changed arguments.*{LONG}"))
    expect(page.locator(".answer")).to_contain_text("paid")
    assert PAID == [("Ann", LONG, False)]


def test_a_write_shows_what_it_would_change(page, client):
    show_run(page, client, "scribe", "Go")
    press(page, "Approve")
    expect(region(page, "Approval").locator(".diff")).to_contain_text("one\n-two\n+<b>2")
    press(page, "Edit arguments")
    expect(region(page, "Approval").locator(".diff")).to_have_count(0)


def test_an_outdated_link_signs_nobody_out_and_sign_out_does(page, client):
    visit(page, client, "inbox")
    page.goto(f"{client.url}/#token=outdated")
    expect(page.locator("#toast")).to_contain_text("That link is out of date")
    expect(page.get_by_role("link", name="payer")).to_be_visible()
    press(page, "Sign out")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("not this server's token")
    assert TOKEN not in page.evaluate("() => JSON.stringify(localStorage)")
    page.get_by_label("Token").fill(f" {client.url}/#token={TOKEN} ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="payer")).to_be_visible()


def test_a_request_is_denied_without_its_agent(page, client, home):
    stranger = ReAct([pay], name="stranger", model=ScriptedModel(paying))
    run_id = stranger.run("Ann", store=home / "runs.db").run_id
    visit(page, client, "inbox")
    press(page, "Approve")
    expect(region(page, "Approval").get_by_role("alert")).to_contain_text("has no agent 'stranger'")
    page.get_by_label("Reason for denying").fill("Not today")
    press(page, "Deny")
    expect(region(page, "Closed request")).to_contain_text("Denied")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert ("Not today" in stranger.resume(run_id, store=home / "runs.db").text, PAID) == (True, [])


def test_the_inbox_does_not_claim_to_be_empty_when_it_cannot_know(page, tmp_path):
    nothing, notice = page.get_by_text("Nothing is waiting"), page.locator("#connection")
    with site(tmp_path) as client:
        visit(page, client, "inbox")
        expect(nothing).to_be_visible()
    expect(notice).to_contain_text("The server cannot be reached")
    expect(nothing).to_be_hidden()
    with site(tmp_path, port=client.base_url.port, token="new+token", agents={"payer": PAYER}):
        with Client(client.url, "new+token") as other:
            waiting(other, "Ann")
        expect(notice).to_contain_text("You are signed out")
        expect(nothing).to_be_hidden()
        press(page, "Sign in")
        page.get_by_label("Token").fill(f"{client.url}/#token=new%2Btoken")
        page.keyboard.press("Enter")
        expect(card(page, "Ann")).to_be_visible()
        expect(notice).to_be_hidden()


def test_a_request_is_denied_on_a_full_server_and_its_run_goes_on_later(page, tmp_path):
    gate = Gate()
    with site(tmp_path, agents={"payer": PAYER, "slow": Direct(model=held(gate))}, max_runs=1) as client:
        show_run(page, client, "payer", "Ann")
        client.start("slow")
        press(page, "Deny")
        expect(page.get_by_text("it has yet to go on")).to_be_visible()
        gate.open()
        expect(page.locator(".answer")).to_contain_text("A person denied this call")
