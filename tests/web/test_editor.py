"""The editor loses nothing, in Chromium. The tests share a server and a tab."""

import json

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from patternry import Cascade, CodeAct, Direct, Handoff, agentfile
from patternry.testing import ScriptedModel, call
from tests.web import agent_files
from tests.web.editing import PARTS, Editor
from tests.web.rig import site

PHONE, DESK = {"width": 375, "height": 740}, {"width": 1400, "height": 1000}
TEAM = """pattern = "supervisor"
tools = ["calculator"]

[[members]]
pattern = "react"
name = "ann"  # the senior
tools = ["calculator"]

[[members]]
pattern = "direct"
name = "bob"
"""


def reply(request):
    if request.messages[-1].role == "user" and any(tool.name == "calculator" for tool in request.tools):
        return call("calculator", expression="1 + 1")
    return "Yes."


def drawn_agents():
    def saying(name, *replies):
        return Direct(name=name, model=ScriptedModel(list(replies)))

    blocks = ["```python\nprint(calculator(expression='6 * 7'))\n```", "```python\nprint(missing)\n```", "42"]
    return {
        "ladder": Cascade([saying("cheap", "41"), saying("fair", "42"), saying("dear", "42"), saying("unused")]),
        "relay": Handoff([saying("ann", call("transfer_to_bob"), "Hi."), saying("bob", call("transfer_to_ann"))]),
        "coder": CodeAct(["calculator"], model=ScriptedModel(blocks)),
    }


@pytest.fixture(scope="module")
def shared(browser, tmp_path_factory):
    home, errors = tmp_path_factory.mktemp("site"), []
    models = {"openai:m": ScriptedModel(reply)}
    with site(home, models=models, agents=drawn_agents()) as client, browser.new_context(viewport=DESK) as context:
        context.set_default_timeout(60_000)
        context.on("weberror", lambda error: errors.append(error.error.stack))
        (home / "agents" / "parts.py").write_text(PARTS)
        (home / "agents" / "included.toml").write_text('pattern = "direct"\nname = "included"')
        yield Editor(context.new_page(), client, home), errors


@pytest.fixture
def editor(shared):
    editor, errors = shared
    yield editor
    editor.visit("runs", "Runs")
    editor.page.evaluate("() => sessionStorage.clear()")
    editor.page.set_viewport_size(DESK)
    found, errors[:] = list(errors), []
    assert not found


def mistake_at(control):
    return control.locator("xpath=..").get_by_role("alert")


def assert_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= PHONE["width"]
    page.set_viewport_size(DESK)


def test_edits_outlast_a_link_back_and_a_reload(editor):
    page, warnings = editor.page, []
    editor.open("drafted", TEAM)
    editor.field("Instructions").last.fill("Be brief.")
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_role("link", name="drafted")).to_contain_text("Unsaved changes")
    page.go_back()
    expect(editor.field("Instructions").last).to_have_value("Be brief.")
    page.once("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.reload()
    expect(editor.field("Instructions").last).to_have_value("Be brief.")
    assert (warnings, editor.path("drafted").read_text()) == (["beforeunload"], TEAM)
    assert editor.save("drafted")["members"][1]["instructions"] == "Be brief."

    editor.open("drafted")
    expect(page.get_by_text("not saved yet")).to_have_count(0)
    editor.field("Description").first.fill("A mistake")
    editor.visit("agents/drafted", "drafted")
    page.get_by_role("link", name="Go on editing").click()
    editor.press("Discard my changes")
    expect(editor.field("Description").first).to_have_value("")


def test_the_form_and_the_text_never_hold_different_edits(editor):
    page = editor.page
    editor.open("both", 'pattern = "direct"\ninstructions = "Old."\n')
    editor.field("Instructions").fill("New.")
    page.get_by_role("link", name="Edit as text").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("not saved")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    editor.visit("runs", "Runs")
    expect(page.locator("#toast")).to_be_visible()
    editor.visit("agents/both/edit?text", "Edit both")
    expect(editor.field("Instructions")).to_have_value("New.")
    assert page.locator("#toast").is_hidden()
    page.get_by_role("link", name="Edit as text").click()
    editor.press("Discard them")
    editor.field("File").fill('pattern = "direct"\ninstructions = "Typed."\n')
    editor.save("both")
    editor.open("both")
    expect(editor.field("Instructions")).to_have_value("Typed.")


def test_a_task_is_kept_until_it_is_run(editor):
    editor.visit("agents/included", "included")
    editor.field("Task").fill("A long task")
    editor.page.reload()
    expect(editor.field("Task")).to_have_value("A long task")
    editor.press("Run")
    expect(editor.page.get_by_role("heading", name="A long task")).to_be_visible()
    editor.visit("agents/included", "included")
    expect(editor.field("Task")).to_have_value("")


def test_a_page_that_is_slow_to_come_dims_the_last(editor):
    held, main = [], editor.page.locator("main")
    editor.page.route("**/api/catalog*", lambda route: held.append(route))
    editor.page.evaluate("location.hash = '#/new'")
    expect(main).to_have_css("opacity", "0.45")
    held[0].continue_()
    editor.page.unroute("**/api/catalog*")
    expect(main).to_have_css("opacity", "1")


def test_a_broken_file_is_mended_as_text(editor):
    text = '# Mine.\r\npattern = "react"\r\nmax_steps = = 3\r\nhooks = ["parts.py:audit"]\r\n'
    editor.open("broken", text)
    expect(editor.mistakes).to_contain_text("line 3")
    editor.press("Save")
    expect(editor.field("File")).to_be_focused()
    expect(editor.mistakes).to_contain_text("line 3")
    selected = editor.field("File").evaluate("area => area.value.slice(area.selectionStart, area.selectionEnd)")
    assert (selected, editor.path("broken").read_bytes()) == ("max_steps = = 3", text.encode())
    assert_fits_a_phone(editor.page)

    mended = text.replace("= =", "=")
    editor.field("File").fill(mended.replace("audit", "other"))
    editor.press("Save")
    expect(editor.mistakes).to_have_text("hooks.0: Not allowed here: Python imports.")
    editor.field("File").fill(mended)
    editor.save("broken")
    assert editor.path("broken").read_bytes() == mended.encode()


def test_asking_first_reaches_the_members_that_have_the_tool(editor):
    asks = editor.field("Ask before using calculator")
    editor.open("careful", TEAM.replace("supervisor", "chain").replace("members", "steps"))
    asks.last.check()
    editor.save("careful")
    run = editor.client.settled(editor.client.start("careful"))
    assert [(each["agent"], each["tool"]) for each in run["pending"]] == [("ann", "calculator")]

    guarded = {"tool": "calculator", "approval": True}
    members = [{"pattern": "react", "name": "ann", "tools": ["calculator"]}, "calculator"]
    editor.open("lax", agentfile.dumps({"pattern": "supervisor", "members": members, "tools": [guarded]}))
    warning = editor.page.get_by_text("can still use calculator without asking")
    expect(warning).to_contain_text("ann, This agent")
    assert_fits_a_phone(editor.page)
    editor.press("Ask there too")
    expect(warning).to_have_count(0)
    assert editor.save("lax")["members"] == [members[0] | {"tools": [guarded]}, guarded]


def test_a_tool_keeps_its_settings_and_its_place(editor):
    tools = [{"name": "files", "read_only": True}, {"name": "searchable", "tools": ["think"]}, "clock"]
    editor.open("reader", agentfile.dumps({"pattern": "react", "tools": tools}))
    editor.field("calculator").check()
    assert editor.save("reader")["tools"] == [*tools, "calculator"]
    offered = editor.client.ok("GET", "/api/agents/reader")["tools"]
    assert ("read_file" in offered, "write_file" in offered) == (True, False)
    editor.open("reader")
    editor.field("Ask before using files").check()
    assert editor.save("reader")["tools"][0] == {"tool": tools[0], "approval": True}


def test_a_newer_file_is_not_overwritten_and_comments_stay(editor):
    text = '# Mine.\npattern = "react"\nmax-steps = 3  # enough\nformat = 1\n'
    editor.open("shared", text)
    editor.field("Max steps").fill("5")
    with editor.page.context.new_page() as tab:
        other = Editor(tab, editor.client, editor.folder.parent)
        other.open("shared")
        other.field("Description").fill("Theirs")
        other.save("shared")
    save = editor.page.get_by_role("button", name="Save", exact=True)
    editor.press("Save")
    expect(editor.mistakes).to_contain_text("was changed after you opened it")
    assert editor.mistakes.bounding_box()["y"] > save.bounding_box()["y"]  # or a double click would hit a choice
    assert editor.path("shared").read_text() == f'{text}description = "Theirs"\n'
    editor.press("Add my changes to it")
    editor.save("shared")
    assert editor.path("shared").read_text() == f'{text.replace("3", "5")}description = "Theirs"\n'

    editor.open("shared")
    editor.path("shared").unlink()
    editor.press("Save")
    expect(editor.mistakes).to_contain_text("was deleted")
    editor.press("Save it again")
    expect(editor.page.get_by_role("heading", name="shared", exact=True)).to_be_visible()
    assert editor.saved("shared")["max-steps"] == 5


def test_other_spellings_are_shown_for_what_they_mean(editor):
    editor.open("PartsDesk", 'pattern = "ReAct"\nmax-steps = 3\nmax_stpes = 4\n[model]\nname = "openai:m"\nseed = 7')
    expect(editor.field("Pattern")).to_have_value("react")
    expect(editor.field("Max steps")).to_have_value("3")
    expect(editor.field("Keep model").locator("xpath=..")).to_contain_text('"seed": 7')
    expect(editor.page.locator("[data-key=max_stpes]")).to_contain_text("Did you mean 'max_steps'?")
    editor.field("Keep max_stpes").uncheck()
    editor.field("Max steps").fill("6")
    model = {"name": "openai:m", "seed": 7}
    assert editor.save("PartsDesk") == {"format": 1, "pattern": "ReAct", "max-steps": 6, "model": model}

    editor.open("endless", 'pattern = "direct"\nlimits = { seconds = inf }')
    expect(editor.field("File")).to_be_visible()

    editor.open("stormy", 'pattern = "storm"\nperspectives = 4')
    expect(editor.field("Perspectives")).to_have_value("4")
    editor.field("Perspectives").fill("5")
    assert editor.save("stormy")["perspectives"] == 5

    editor.open("sorter", 'pattern = "router"\ndefault = "rest"\nroutes = { sums = "react", rest = "direct" }')
    expect(editor.field("Default, by name")).to_have_value("rest")
    editor.field("Default, by name").fill("sums")
    assert editor.save("sorter")["default"] == "sums"

    editor.open("handy", 'pattern = "supervisor"\nmembers = ["calculator"]')
    expect(editor.page.locator(".member .tool")).to_contain_text("calculator")
    editor.field("Tool to add").select_option("clock")
    editor.press("Add this tool")
    assert editor.save("handy")["members"] == ["calculator", "clock"]


EDIT_EVERY_AGENT = """() => {
  for (const input of document.querySelectorAll("form :is(input, textarea)")) {
    const label = input.labels[0]?.textContent;
    if (label === "think") input.click();
    if (label !== "Description" && label !== "Tokens") continue;
    input.value = label === "Tokens" ? "777" : "Edited";
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }
}"""


def unedited(data):
    """Pairs, because the order of a chain's steps is part of its meaning."""
    if isinstance(data, list):
        return [unedited(item) for item in data if item != "think"]
    if not isinstance(data, dict):
        return data
    edits = {"description", "tokens"} if "pattern" in data else {"tokens"}
    pairs = [(key, unedited(value)) for key, value in data.items() if key not in edits]
    return [(key, value) for key, value in pairs if value != [] or key not in ("tools", "limits")]


@settings(
    max_examples=15,
    phases=[Phase.generate],  # shrinking in a browser would take minutes
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_any_file_that_loads_is_edited_with_the_rest_of_its_meaning_unchanged(editor, data):
    def meaning():
        return agentfile.to_data(agentfile.load(editor.path("any")), folder=editor.folder)

    editor.path("any").write_text("# Mine.\n" + agentfile.dumps(data.draw(agent_files.agents(editor.folder))))
    before = meaning()
    editor.page.evaluate("() => { sessionStorage.clear() }")
    editor.open("any")
    editor.page.evaluate(EDIT_EVERY_AGENT)
    editor.save("any")
    after = meaning()
    assert (after["description"], after["limits"]["tokens"]) == ("Edited", 777)
    assert json.dumps(unedited(after)) == json.dumps(unedited(before))
    assert editor.path("any").read_text().startswith("# Mine.\n")


def test_members_follow_the_pattern_and_a_removal_is_undone_by_keyboard(editor):
    page, names = editor.page, editor.page.locator(".member").get_by_label("Name", exact=True)
    editor.open("crew", TEAM)
    editor.field("Pattern").first.select_option("react")
    expect(page.get_by_text("react has no place for: members")).to_be_visible()
    editor.field("Pattern").first.select_option("chain")
    assert [name.input_value() for name in names.all()] == ["ann", "bob"]

    page.set_viewport_size(PHONE)
    member = page.locator(".member").first
    for summary in member.locator("summary").all():
        summary.click()
    remove, inputs = member.get_by_role("button", name="Remove"), member.locator(".agent-form").bounding_box()
    assert remove.evaluate("button => button.getBoundingClientRect().top") >= inputs["y"] + inputs["height"]
    assert_fits_a_phone(page)
    remove.press("Enter")
    expect(page.get_by_text("Removed ann.")).to_be_visible()
    expect(names).to_have_count(1)
    page.keyboard.press("Enter")
    expect(remove).to_be_focused()
    page.get_by_role("button", name="Move up").press("Enter")
    assert [step["name"] for step in editor.save("crew")["steps"]] == ["bob", "ann"]


def test_steps_by_name_keep_the_order_that_is_shown(editor):
    editor.open(
        "line", 'pattern = "chain"\n[steps.draft]\npattern = "react"  # first\n[steps.check]\npattern = "direct"\n'
    )
    editor.press("Move up")
    editor.save("line")
    assert [step.name for step in agentfile.load(editor.path("line")).steps] == ["check", "draft"]
    assert "[[steps]]" in editor.path("line").read_text()


def test_the_agent_inside_a_vote_is_in_view(editor):
    vote = {"pattern": "vote", "agent": {"pattern": "react", "instructions": "Count."}}
    editor.open("voter", agentfile.dumps({"pattern": "chain", "steps": [vote]}))
    editor.page.locator(".member .member").get_by_label("Instructions").fill("Count twice.")
    assert editor.save("voter")["steps"][0]["agent"] == {"pattern": "react", "instructions": "Count twice."}


def test_a_copy_and_a_rename_keep_the_comments_and_take_the_new_name(editor):
    text = '# Mine.\npattern = "direct"\nname = "first"\nhooks = ["parts.py:audit"]\nformat = 1\n'
    editor.open("first", text)
    editor.field("Name").fill("second")
    editor.save("second", "Save as a copy")
    editor.open("second")
    editor.field("Name").fill("first")
    editor.press("Rename and save")
    expect(mistake_at(editor.field("Name"))).to_contain_text("exists already")
    editor.field("Name").fill("third")
    editor.save("third", "Rename and save")
    assert [editor.path(name).read_text() for name in ("first", "third")] == [text, text.replace("first", "third")]
    assert not editor.path("second").exists()


def test_a_mistake_is_shown_at_its_field_wherever_that_is_folded(editor):
    editor.open("faulty", TEAM)
    steps, fold = editor.field("Max steps"), editor.page.get_by_text("Model, tools and limits").first
    for wrong, message in (("1e", "number"), ("0", "max_steps must be")):
        fold.click()
        steps.fill("")
        steps.press_sequentially(wrong)
        fold.click()
        editor.press("Save")
        expect(mistake_at(steps)).to_contain_text(message)
        expect(mistake_at(steps)).to_be_in_viewport()
        expect(steps).to_be_focused()
        fold.click()
    assert editor.path("faulty").read_text() == TEAM


def test_a_team_with_no_members_is_saved_only_on_purpose(editor):
    editor.visit("new", "New agent")
    editor.field("Name").fill("nobody")
    editor.field("Pattern").select_option("group-chat")
    editor.page.keyboard.press("Control+Enter")
    expect(editor.mistakes).to_contain_text("A team needs members")
    assert not editor.path("nobody").exists()
    editor.page.keyboard.press("Space")
    assert editor.save("nobody") == {"format": 1, "pattern": "group-chat"}


def test_latest_runs_are_the_agents_own(editor):
    client = editor.client
    for name in ("twin", "other-twin"):
        editor.path(name).write_text('pattern = "direct"\nname = "Twin"')
        client.settled(client.start(name, f"For {name}"))
    Direct(name="Twin", model=ScriptedModel(["Yes."])).run("From Python", store=editor.folder.parent / "runs.db")
    editor.visit("agents/twin", "twin")
    expect(editor.page.locator("tbody a")).to_have_text(["For twin"])


def test_a_cascade_a_handoff_and_code_are_drawn(editor):
    def show(agent, title):
        editor.page.goto(f"{editor.client.url}/#/runs/{editor.client.settled(editor.client.start(agent))['run_id']}")
        expect(editor.page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        assert_fits_a_phone(editor.page)

    nodes = editor.page.locator(".node")
    show("ladder", "Cascade")
    expect(nodes).to_have_text(["1. cheap41", "2. fair42", "3. dearAnswer42"])
    expect(editor.page.get_by_text("Enough answers were the same")).to_be_visible()
    show("relay", "Handoffs")
    expect(nodes).to_have_text(["1. annPassed it to bob", "2. bobPassed it to ann", "3. annHas the conversation"])
    first, second, third = (node.bounding_box()["y"] for node in nodes.all())
    assert first == third < second
    show("coder", "Code")
    blocks = editor.page.locator(".code-block")
    expect(blocks).to_contain_text(["Done1 tool callprint(calculator(expression='6 * 7'))", "Failedprint(missing)"])
    expect(blocks.locator(".printed")).to_contain_text(["42", "NameError"])
