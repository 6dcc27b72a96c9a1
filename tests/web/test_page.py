"""The page, in Chromium."""

import tomllib
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from patternry import Agent, Chain, Direct, MemoryStore, ReAct, tool
from patternry.evals import compare
from patternry.testing import ScriptedModel, call
from patternry.web import create_app
from tests.web import showcase
from tests.web.rig import TOKEN, Gate, serving, site

MARKUP = '<script>window.ran = 1</script><img src="x" onerror="window.ran = 1"><i>&amp;</i>'


@dataclass(frozen=True, kw_only=True)
class Noting(Agent):
    state: dict

    async def solve(self, task, ctx):
        ctx.note(self.state)
        return f"# {MARKUP}\n{MARKUP} [1]"


@dataclass(frozen=True, kw_only=True)
class Counting(Agent):
    async def solve(self, task, ctx):
        for number in range(300):
            await ctx.step(str, number, name=f"count {number}")
        return await ctx.ask_human("Enough?")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def client(home):
    models = {"m": ScriptedModel(lambda request: "Hello."), "other": ScriptedModel(lambda request: "Hi there.")}
    with site(home, agents=showcase.agents() | {"counting": Counting()}, models=models) as opened:
        yield opened


def visit(page, client, address):
    if not page.url.startswith(client.url):
        page.goto(f"{client.url}/#token={TOKEN}")
        expect(page.get_by_role("heading", name="Agents")).to_be_visible()
        assert TOKEN not in page.url
    page.goto(f"{client.url}/#/{address}")


def show_run(page, client, agent, task=None, **more):
    run_id = client.settled(client.start(agent, task or showcase.TASKS[agent], **more))["run_id"]
    visit(page, client, f"runs/{run_id}")
    expect(page.locator(".heading")).to_contain_text(run_id)
    return run_id


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def saved(home, name):
    return tomllib.loads((home / "agents" / f"{name}.toml").read_text())


def assert_inert(page):
    assert page.locator("main script, main img, main i:not([style]), main a[href^=javascript]").count() == 0
    assert page.evaluate("() => window.ran") is None


def test_text_streams_in_and_markup_stays_text(page, tmp_path):
    gate = Gate()

    @tool(approval=True)
    def echo(text: str, account: int) -> str:
        """Echo."""
        return text

    class Halting(ScriptedModel):
        async def complete(self, request, on_text=None):
            if request.messages[-1].role == "tool":
                await on_text(MARKUP)
                await gate.hold()
            return await super().complete(request)

    model = Halting([call("echo", text=f"{MARKUP}\u202e", account=12345678901234567891), f"{MARKUP} The end."])
    with site(tmp_path, agents={"a": ReAct([echo], model=model, description=MARKUP)}) as client:
        client.start("a", MARKUP)
        visit(page, client, "inbox")
        expect(region(page, "Approval").locator("pre")).to_have_text([MARKUP + r"\u{202e}", "12345678901234567891"])
        assert_inert(page)
        press(page, "Approve")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        visit(page, client, "runs")
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator(".answer")).to_have_text(MARKUP)
        assert_inert(page)
        gate.open()
        expect(page.locator(".answer")).to_have_text(f"{MARKUP} The end.")
        page.locator(".tool-step").click()
        expect(region(page, "Selected step").locator("pre")).to_have_count(3)
        assert_inert(page)


def test_no_drawing_takes_its_state_for_markup(page, tmp_path):
    m = MARKUP
    finding = {"id": m, "severity": m, "category": m, "location": m, "root_cause": m, "fix": m}
    states = {
        ".node": {"calls": [{"id": m, "tool": m, "needs": [], "status": m, "result": m}]},
        ".diagram": {"tree": [{"id": 0, "parent": None, "value": 1, "visits": 1, "observation": m}]},
        ".turn": {"turns": [{"speaker": m, "text": m, "status": m}]},
        ".finding": {"iterations": [{"verdict": m, "findings": [finding]}]},
        ".source": {"sources": [{"title": m, "url": "javascript:window.ran=1", "text": m}]},
        ".notes": {"calls": [{"id": 1, "tool": m, "needs": [1]}], m: {"onclick": "window.ran = 1"}},
    }
    agents = {selector[1:]: Noting(state=state) for selector, state in states.items()}
    with site(tmp_path, agents=agents) as client:
        for selector in states:
            show_run(page, client, selector[1:], "Go")
            expect(page.locator(selector).first).to_contain_text(MARKUP)
            assert_inert(page)


def test_each_pattern_is_drawn(page, client):
    show_run(page, client, "quoter")
    nodes = page.locator(".node")
    expect(nodes).to_have_count(6)
    lefts = [node.bounding_box()["x"] for node in nodes.all()]
    assert (lefts[0] == lefts[3] < lefts[4] < lefts[5], page.locator(".diagram path").count()) == (True, 5)
    nodes.last.click()
    expect(page.locator(".notes").first).to_contain_text("146")

    show_run(page, client, "solver")
    expect(page.locator(".node.strong")).to_contain_text(["Start", "0.80", "1.00", "Answer: (13 - 9) * (10 - 4)"])

    show_run(page, client, "workshop")
    expect(page.locator(".turn b")).to_have_text(["workshop", "mechanic", "workshop", "writer", "workshop"])

    show_run(page, client, "reviewed")
    expect(page.locator(".iteration")).to_contain_text(["Addressed: I will give a limit of 30 days.", "Approved"])

    show_run(page, client, "researcher")
    page.get_by_role("button", name="Source 2").first.click()
    expect(page.locator(".source:focus")).to_contain_text("2. ")

    show_run(page, client, {"pattern": "chain", "steps": [{"pattern": "dialogue", "name": "talk"}]}, "Go")
    page.get_by_role("treeitem", name="talk Go").click()
    expect(page.get_by_role("heading", name="Conversation of talk")).to_be_visible()


def test_it_works_by_keyboard_alone(page, client):
    def tab_to(locator):
        expect(locator).to_be_visible()
        for _ in range(40):
            if locator.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("Tab never reaches it.")

    visit(page, client, "agents")
    tab_to(page.get_by_role("link", name="counting"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Task")).to_be_focused()
    page.keyboard.type("Count")
    page.keyboard.press("Control+Enter")
    tab_to(page.get_by_label("Your answer"))
    page.keyboard.type("Plenty")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".heading .badge")).to_have_text("Done")
    expect(page.locator(".answer")).to_have_text("Plenty")

    tab_to(page.get_by_role("tree"))
    for key in ("End", "ArrowUp"):
        page.keyboard.press(key)
    expect(region(page, "Selected step").locator("pre")).to_have_text(["299"])
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("count 299")
    assert page.get_by_role("treeitem").count() < 50
    for key in ("ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.get_by_role("treeitem")).to_have_count(1)


def test_a_link_opens_a_long_run_at_its_step(page, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Asking(Agent):
        async def solve(self, task, ctx):
            await ctx.gather(*(ctx.ask(f"Question {number}") for number in range(1, 1201)))
            return "All asked."

    store = MemoryStore()
    Asking(model=ScriptedModel(lambda request: "Yes.")).run("Ask", store=store, run_id="a/b?")
    with serving(create_app(token=TOKEN, store=store, folder=tmp_path)) as client:
        visit(page, client, "runs/a%2Fb%3F?step=1.1100.1")
        expect(page.locator(".answer")).to_have_text("All asked.")
        expect(region(page, "Selected step")).to_contain_text("Question 1100")
        expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()


def test_enter_in_the_reason_denies(page, client):
    run_id = show_run(page, client, "buyer")
    page.get_by_label("Reason for denying").fill("Too many")
    page.keyboard.press("Enter")
    expect(page.locator(".heading .badge")).to_have_text("Done")
    expect(page.locator(".tool-step")).to_contain_text("Denied")
    assert "Too many" in client.ok("GET", f"/api/runs/{run_id}/steps/{client.run(run_id)['steps'][2]['key']}")["output"]


def test_raise_a_limit_fork_cancel_and_delete(page, client):
    status = page.locator(".heading .badge")
    first = show_run(page, client, "assistant", "Greet me", limits={"model_calls": 0})
    press(page, "Resume")
    page.get_by_role("dialog").get_by_label("Model calls").fill("3")
    press(page, "Resume")
    expect(page.locator(".answer")).to_have_text("Hello.")
    page.locator(".model-step").click()
    press(page, "Fork from here")
    page.get_by_role("dialog").get_by_label("Model", exact=True).select_option("other")
    press(page, "Fork")
    expect(page.locator(".answer")).to_have_text("Hi there.")
    page.get_by_role("link", name="Forked at").click()
    expect(page.locator(".heading")).to_contain_text(first)

    run_id = show_run(page, client, "buyer")
    press(page, "Cancel run")
    expect(status).to_have_text("Cancelled")
    press(page, "Resume")
    expect(region(page, "Approval")).to_be_visible()
    press(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_role("heading", name="Runs")).to_be_visible()
    assert client.get(f"/api/runs/{run_id}").status_code == 404


def test_a_team_is_defined_and_a_refusal_loses_nothing(page, client, home):
    visit(page, client, "new")
    page.get_by_label("Name").fill("assistant")
    page.get_by_label("Pattern").select_option("supervisor")
    for name in ("second", "first"):
        press(page, "Add to members")
        page.keyboard.type(name)
    press(page, "Move up")
    member = page.locator(".member").first
    member.get_by_label("Pattern").select_option("react")
    member.get_by_text("Model, tools and limits").click()
    member.get_by_label("calculator", exact=True).check()
    press(page, "Save")
    expect(page.locator("form").get_by_role("alert")).to_contain_text("exists already")
    page.get_by_label("Name").first.fill("team")
    press(page, "Save")
    expect(page.get_by_role("heading", name="team", exact=True)).to_be_visible()
    assert saved(home, "team")["members"] == [
        {"pattern": "react", "name": "first", "tools": ["calculator"]},
        {"pattern": "direct", "name": "second"},
    ]


def test_editing_changes_only_what_was_touched(page, client, home):
    routes = {"sums": {"pattern": "react", "tools": "calculator, clock"}, "rest": "direct"}
    definition = {"format": 1, "pattern": "router", "routes": routes, "limits": {"per_tool": {"clock": 1}}}
    client.ok("PUT", "/api/agents/sorter", definition)
    visit(page, client, "agents/sorter/edit")
    page.get_by_label("US dollars").last.fill("0.25")
    picker = page.get_by_label("Pattern").first
    for name in [pattern["name"] for pattern in client.ok("GET", "/api/catalog")["patterns"]] + ["router"]:
        picker.select_option(name)
    press(page, "Save")
    expect(page.get_by_role("heading", name="sorter", exact=True)).to_be_visible()
    assert saved(home, "sorter") == definition | {"limits": {"per_tool": {"clock": 1}, "usd": 0.25}}


@pytest.mark.parametrize(("pattern", "key"), [("vote", "agent"), ("cascade", "steps")])
def test_a_list_of_agents_is_edited_as_a_list(page, client, home, pattern, key):
    client.ok("PUT", "/api/agents/panel", {"format": 1, "pattern": pattern, key: ["direct", "react"]})
    visit(page, client, "agents/panel/edit")
    press(page, f"Add to {key}")
    press(page, "Save")
    expect(page.get_by_role("heading", name="panel", exact=True)).to_be_visible()
    assert [member["pattern"] for member in saved(home, "panel")[key]] == ["direct", "react", "direct"]


def test_runs_are_searched_and_paged(page, client, home):
    agent = Direct(model=ScriptedModel(lambda request: "Yes."))
    for number in range(60):
        agent.run(f"Invoice {number}", store=home / "runs.db")
    visit(page, client, "runs")
    page.get_by_label("Search").fill("invoice")
    page.wait_for_url("**search=invoice*")
    press(page, "Show older runs")
    expect(page.locator("tbody tr")).to_have_count(60)
    page.get_by_label("Status").select_option("failed")
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_a_report_opens_and_the_theme_is_remembered_with_no_outside_request(page, client, home):
    compare(
        [("Greet me", "Hello.")],
        {"polite": Direct(model=ScriptedModel(["Hello."]))},
        folder=home / "compare" / "greetings",
    )
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    visit(page, client, "reports")
    page.get_by_role("link", name="greetings").click()
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("polite")
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 246, 242)")
    press(page, "Dark theme")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 22)")
    assert all(address.startswith(client.url) for address in addresses)


def test_instructions_that_had_no_effect_are_pointed_out_after_the_run(page, tmp_path):
    idle = Chain([str.upper], instructions="Be brief.")
    with site(tmp_path, agents={"idle": idle}) as client:
        show_run(page, client, "idle", "Hi.")
        expect(page.locator(".callout.warn")).to_contain_text("The instructions of chain reached no model")
