"""Watching, resuming, forking and finding runs. In Chromium."""

import re
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from patternry import Agent, Chain, Direct, Limits, LLMCompiler, ReAct, Reflection, ToolContext, open_store, replay
from patternry.core.base.threads import block_on
from patternry.core.types.model import ModelError
from patternry.testing import ScriptedModel, call
from patternry.tools import calculator, files
from tests.web.rig import Gate, site
from tests.web.test_page import MARKUP, Noting, assert_inert, press, region, show_run, visit
from tests.web.test_page_inbox import fits_the_screen

GATES = {}
REPORT = f"""\
# Waxing
It is **much _cleaner_** [1], and `y[1]` or x_1_y is 2 * 3 * 4. See [the guide](https://example.com/a_(b)).
[Run](javascript:window.ran=1) ![Chart](https://example.com/chart.png) {MARKUP}

1. Degrease
   - twice [1]

2. Wax

```python
# No heading
y[1] = 2
```

| Oil | Wax |
|---|--:|
| 3 | `a[1]` |

> Dry it."""


@dataclass(frozen=True, kw_only=True)
class Reporting(Noting):
    async def solve(self, task, ctx):
        ctx.note(self.state)
        return REPORT


@dataclass(frozen=True, kw_only=True)
class Planning(Agent):
    async def solve(self, task, ctx):
        first = {"id": 1, "tool": "price", "needs": [], "status": "done", "result": "Nine pounds"}
        ctx.note({"calls": [first]})
        await ctx.step(GATES["plan"].hold)
        ctx.note({"calls": [first, first | {"id": 2, "result": "Ten"}]})
        return "Planned."


async def silent_at_first(request):
    if not GATES["silent"].reached.is_set():
        await GATES["silent"].hold()
    return "At last."


async def busy_at_first(request):
    if not GATES["flaky"].reached.is_set():
        await GATES["flaky"].hold()
        raise ModelError("Busy.", retryable=True, retry_after=0)
    await GATES["retry"].hold()
    return "Fine."


def counting(request):
    done = sum(message.role == "tool" for message in request.messages)
    return call("calculator", expression=f"{done} + 1") if request.tools and done < 3 else f"Reached {done}."


def stamp(text: str, context: ToolContext) -> str:
    """Stamp."""
    (context.workspace / f"{text}.bin").write_text(text)
    with open(context.workspace / "log.txt", "a") as log:
        log.write(text)
    return "stamped"


def writing(request):
    steps = [
        call("write_file", path="notes/a.txt", content="first"),
        call("stamp", text="early"),
        call("read_file", path="notes/a.txt"),
        call("write_file", path="notes/a.txt", content="second"),
        call("write_file", path="later.txt", content="later"),
        call("stamp", text="late"),
    ]
    done = sum(message.role == "tool" for message in request.messages)
    return steps[done] if done < len(steps) else "Written."


def saying(text, **settings):
    return ScriptedModel(lambda request: text, **settings)


def agents():
    def counter(**settings):
        return ReAct([calculator], model=ScriptedModel(counting), **settings)

    plan = '1. calculator(expression="1 + 1")\n2. calculator(expression="$1 + 1")\n3. calculator(expression="$2 + 1")'
    return {
        "silent": Direct(model=ScriptedModel(silent_at_first, name="sloth")),
        "counter": counter(max_steps=2),
        "team": Chain([counter(limits=Limits(tool_calls=1))]),
        "members": Chain([Direct(model=saying("Old member.")), Direct(model=saying("Old member."))]),
        "roles": Reflection(models=dict.fromkeys(Reflection.roles, saying("Old role.")), rounds=1),
        "writer": ReAct([files, stamp], model=ScriptedModel(writing)),
        "compiler": LLMCompiler([calculator], model=saying(plan), limits=Limits(tool_calls=1)),
        "flaky": Direct(model=ScriptedModel(busy_at_first)),
        "planner": Planning(),
        "reporter": Reporting(state={"sources": [{"title": "A study", "url": "https://example.com", "text": "Wax."}]}),
    }


AGENTS = agents()


@pytest.fixture
def page(tab):
    return tab


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def client(home):
    models = {"m": saying("Hello."), "new": ScriptedModel(lambda request: f"New: {request.messages[-1].text[:20]}")}
    with site(home, agents=AGENTS, models=models) as opened:
        yield opened


def status(page):
    return page.locator(".heading .badge")


def test_a_silent_model_is_pointed_out_and_tried_again(page, client):
    GATES["silent"] = Gate()
    run_id = client.start("silent")
    GATES["silent"].wait()
    visit(page, client, f"runs/{run_id}")
    expect(page.locator(".model-step.running")).to_be_visible()
    # Time passes a minute at each look, since a reload of the run starts the count anew.
    page.evaluate("() => { let now = performance.now(); performance.now = () => (now += 60_000) }")
    expect(page.get_by_text(re.compile(r"No text has come from sloth for \d+[mh] \d+"))).to_be_visible()
    page.get_by_role("button", name="Try again").press("Enter")
    expect(page.locator(".answer")).to_have_text("At last.")
    expect(page.get_by_text("No text has come")).to_be_hidden()
    page.evaluate("() => delete performance.now")


@pytest.mark.parametrize("agent", ["members", "roles"])
def test_a_forks_model_takes_the_calls_of_members_and_roles(page, client, agent):
    show_run(page, client, agent, "Go")
    page.locator(".model-step").first.click()
    press(page, "Fork from here")
    page.get_by_role("dialog").get_by_label("Model", exact=True).select_option("new")
    press(page, "Fork")
    expect(page.get_by_role("link", name="Forked at")).to_be_visible()
    steps = client.settled(page.url.rpartition("/")[2])["steps"]
    assert {row["preview"][:4] for row in steps if row["kind"] == "model"} == {"New:"}


def test_a_fork_has_the_files_as_its_kept_steps_left_them(page, client, home):
    original = show_run(page, client, "writer", "Go")
    page.locator(".model-step").nth(3).click()
    press(page, "Fork from here")
    page.get_by_role("dialog").get_by_label("Model", exact=True).select_option("new")
    press(page, "Fork")
    expect(page.locator(".answer")).to_have_text("New: first")
    expect(page.locator(".callout.warn")).to_contain_text("may not be as they were at step 7: late.bin, log.txt, notes")
    folder = home / "workspaces" / page.url.rpartition("/")[2]
    assert [(folder / name).read_text() for name in ("notes/a.txt", "early.bin")] == ["first", "early"]
    assert not (folder / "later.txt").exists()

    reading = client.ok("POST", f"/api/runs/{original}/fork", {"at": "6"})["run_id"]
    client.settled(reading)
    assert client.ok("GET", f"/api/runs/{reading}/steps/6")["output"] == "first"


@pytest.mark.parametrize(
    ("agent", "label", "lower"), [("counter", "Max steps", "1"), ("team", "Tool calls of steps.0", "0")]
)
def test_resume_offers_the_limit_that_was_hit_and_refuses_what_cannot_help(page, client, home, agent, label, lower):
    page.set_viewport_size({"width": 360, "height": 740})
    run_id = show_run(page, client, agent, "Count", limits={"model_calls": 20})
    press(page, "Resume")
    dialog = page.get_by_role("dialog")
    for typed, refusal in [
        ({}, "That would leave the run where it is"),
        ({"Tokens": "90000"}, "That would leave the run where it is"),
        ({label: lower}, "Give a higher number"),
        ({label: "9", "Model calls": "19"}, "model_calls is 20 now"),
        ({label: "9", "US dollars": "1"}, "needs a price for scripted"),
        ({label: "9"}, None),
    ]:
        assert client.run(run_id)["limits"] == {"model_calls": 20}
        for name in (label, "Tokens", "Model calls", "US dollars"):
            dialog.get_by_label(name, exact=True).fill(typed.get(name, ""))
        with page.expect_response("**/resume?*"):
            page.keyboard.press("Enter")
        if refusal:
            expect(dialog.get_by_role("alert")).to_contain_text(refusal)
    expect(page.locator(".answer")).to_have_text("Reached 3.")
    expect(status(page)).to_have_text("Done")
    assert fits_the_screen(page)
    assert replay(AGENTS[agent], run_id, store=home / "runs.db").text == "Reached 3."


def test_a_runs_budget_is_raised_in_the_dialog(page, client):
    show_run(page, client, "assistant", "Greet me", budget={"name": "acme", "limits": {"model_calls": 0}})
    press(page, "Resume")
    page.get_by_label("Model calls of budget").press("Enter")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("leaves the run where it is")
    page.get_by_label("Model calls of budget").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_have_text("Hello.")


def test_a_dialog_does_not_outlive_its_page(page, client):
    first, second = (show_run(page, client, "assistant", task) for task in ("Run A", "Run B"))
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("Run B")
    page.go_back()
    expect(page.locator(".heading")).to_contain_text(first)
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert client.run(second)["status"] == "done"


def test_a_stopped_plan_shows_no_call_as_started(page, client):
    show_run(page, client, "compiler", "Add")
    expect(status(page)).to_have_text("Hit a limit")
    expect(page.locator(".node .top > :last-child")).to_have_text(["", "Not finished", "Not finished"])


def test_an_ended_run_is_not_trying_again(page, client):
    GATES["flaky"], GATES["retry"] = Gate(), Gate()
    visit(page, client, f"runs/{client.start('flaky')}")
    GATES["flaky"].open()
    expect(page.get_by_text("Busy. Trying again")).to_be_visible()
    GATES["retry"].open()
    expect(status(page)).to_have_text("Done")
    expect(page.get_by_text("Trying again")).to_have_count(0)


def test_the_inspector_never_shows_another_steps_data(page, client):
    show_run(page, client, "counter", "Count")
    inspector = region(page, "Selected step")
    page.locator(".tool-step").first.click()
    expect(inspector).to_contain_text("0 + 1")
    page.route("**/steps/*", lambda route: route.abort(), times=1)
    page.locator(".tool-step").last.click()
    expect(inspector).to_contain_text("The server cannot be reached.")
    expect(inspector).not_to_contain_text("0 + 1")
    press(page, "Load again")
    expect(inspector).to_contain_text("1 + 1")


def test_an_opened_node_stays_open_as_the_run_goes_on(page, client):
    GATES["plan"] = Gate()
    visit(page, client, f"runs/{client.start('planner')}")
    page.locator(".node").press("Enter")
    GATES["plan"].open()
    expect(page.locator(".node")).to_have_count(2)
    expect(page.locator(".notes")).to_contain_text("Nine pounds")
    expect(page.locator(".node").first).to_be_focused()


def test_the_list_tells_a_stalled_run_finds_any_words_and_keeps_its_place(page, client, home):
    store, agent = open_store(home / "runs.db"), Direct(model=saying("Yes."))
    run_id = agent.run(f"An invoice for Mu\u0308ller. {'And more. ' * 40} Zeppelin", store=store).run_id

    async def leave_unfinished():
        async with await store.claim("stalled") as lease:
            await lease.append((await store.read(run_id))[:3])

    block_on(leave_unfinished())
    agent.map([f"Parcel {number}" for number in range(70)], store=store)
    visit(page, client, "runs")
    for search in ("MÜLLER invoice", "zeppelin"):
        with page.expect_response(f"**/runs?*{search[-7:]}*"):
            page.get_by_label("Search").fill(search)
        expect(page.locator("tbody .badge")).to_have_count(2)
        assert sorted(page.locator("tbody .badge").all_inner_texts()) == ["Done", "Stalled"]

    page.get_by_label("Search").fill("parcel")
    press(page, "Show older runs")
    expect(page.locator("tbody tr")).to_have_count(70)
    link = page.locator("tbody a").nth(60)
    link.scroll_into_view_if_needed()
    place = link.bounding_box()
    link.click()
    expect(status(page)).to_have_text("Done")
    page.go_back()
    expect(link).to_be_focused()
    assert link.bounding_box() == place


def test_a_report_is_drawn_from_its_markdown_and_code_cites_nothing(page, client):
    page.set_viewport_size({"width": 360, "height": 740})
    show_run(page, client, "reporter", "Go")
    prose = page.locator(".prose")
    for selector, texts in {
        "h3, h4": ["Waxing"],
        "strong": ["much cleaner"],
        "em": ["cleaner"],
        "code": ["y[1]", "a[1]"],
        "pre": ["# No heading\ny[1] = 2"],
        "ol > li > p": ["Degrease", "Wax"],
        "ol ul li": ["twice 1"],
        "td": ["3", "a[1]"],
        "blockquote": ["Dry it."],
        ".cite": ["1", "1"],
        "a": ["the guide", "Chart"],
    }.items():
        expect(prose.locator(selector)).to_have_text(texts)
    expect(prose.get_by_role("link").first).to_have_attribute("href", "https://example.com/a_(b)")
    expect(prose).to_contain_text(MARKUP)
    assert_inert(page)
    assert fits_the_screen(page)
