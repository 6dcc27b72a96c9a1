"""Comparing, reports, cases and spending, in Chromium: on a phone, in the dark theme and by keyboard."""

import base64
import json
import tomllib

import pytest
from playwright.sync_api import expect

from patternry import Budget, Direct, Limits, ModelError
from patternry.cli.app import run_command
from patternry.evals import compare, load_cases
from patternry.models import Price
from patternry.testing import ScriptedModel
from tests.web.rig import Gate, site, until
from tests.web.test_page import MARKUP, assert_inert, region, visit

SUMS = "Frage;Lösung\n" + "".join(f"{n} + 1;{n + 1}\n" for n in range(20))
ORDER = {"data": "sums.csv", "agents": ["plain"], "models": ["good", "bad"], "limits": {"model_calls": 500}}


def adder(is_wrong=lambda _: False, *, price=1, asked=None, gate=None):
    async def reply(request):
        number = int(request.messages[-1].text.split()[0])
        if asked is not None:
            asked.append(number)
        if gate and len(asked) > 5:
            await gate.hold()
        return str(-price if is_wrong(number) else number + 1)

    return ScriptedModel(reply, price=Price(input=100 * price, output=100 * price))


def models(**good):
    return {"good": adder(**good), "bad": adder(lambda _: True)}


def prepare(client, cases=20):
    client.ok("PUT", "/api/agents/plain", {"pattern": "direct", "instructions": "Add up."})
    upload(client, "sums.csv", "task,answer\n" + "".join(f"{n} + 1,{n + 1}\n" for n in range(cases)))


def upload(client, name, text):
    return client.put(f"/api/data/{name}", json={"content": base64.b64encode(text.encode()).decode()})


def status(client, name):
    return client.ok("GET", f"/api/reports/{name}/status")


def ended(client, name):
    return until(lambda: (now := status(client, name))["status"] != "running" and now)


@pytest.fixture
def phone(page):
    page.set_viewport_size({"width": 375, "height": 740})
    page.add_init_script("if (top === window) localStorage['patternry-theme'] ??= 'dark'")
    return page


def key(page, name, role="button", press="Enter"):
    """Tab to a control, and press it."""
    target = page.get_by_role(role, name=name, exact=True).last
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return page.keyboard.press(press)
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}.")


def assert_fits(page_or_frame):
    cut_off = "all => all.filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText)"
    assert page_or_frame.locator("html, .card").evaluate_all(cut_off) == []


def test_from_a_file_to_a_saved_winner_with_a_stop_on_the_way(phone, tmp_path):
    page, gate, asked = phone, Gate(), []
    with site(tmp_path, models=models(asked=asked, gate=gate), max_runs=1) as client:
        prepare(client)
        visit(page, client, "reports")
        key(page, "New comparison", "link")
        file = {"name": "März (2).csv", "mimeType": "text/csv", "buffer": SUMS.encode("cp1252")}
        page.get_by_label("Upload a data file").set_input_files(file)
        expect(region(page, "Data")).to_contain_text("März (2).csv: ")
        page.reload()
        expect(page.get_by_label("Data file", exact=True)).to_have_value("März (2).csv")
        page.get_by_label("Task column").fill("Frage")
        page.get_by_label("Answer column").fill("Lösung")
        for name in ("plain", "good", "bad"):
            key(page, name, "checkbox", "Space")
        expect(region(page, "Data")).to_contain_text("20 cases")
        key(page, "Start")
        expect(page.get_by_role("alert").first).to_contain_text("Give it a budget")
        assert_fits(page)
        page.get_by_label("US dollars").fill("50")
        expect(page.get_by_text("Give it a budget")).to_be_hidden()
        page.reload()  # the file, its columns, the ticks and the budget all stay
        expect(region(page, "Data")).to_contain_text("20 cases")
        page.get_by_role("group", name="at least one limit").get_by_label("US dollars").press("Enter")
        expect(page.get_by_text("10 of 40 runs")).to_be_visible()
        assert_fits(page)
        key(page, "Stop")
        expect(page.locator(".heading")).to_contain_text("Stopped")
        expect(page.get_by_role("progressbar")).to_have_accessible_name("How far it got")
        gate.open()
        key(page, "Go on")
        expect(page.get_by_role("dialog")).to_be_visible()
        key(page, "Go on")
        report = page.frame_locator("iframe")
        expect(report.locator(".verdict h2")).to_have_text("plain@good")
        assert sorted(asked) == sorted([*range(20), asked[5]])
        assert_fits(page), assert_fits(report)
        key(page, "Save the winner")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="best-plain-good")).to_be_visible()
        saved = tomllib.loads((tmp_path / "agents/best-plain-good.toml").read_text())
        assert (saved["model"], saved["instructions"]) == ("good", "Add up.")


def test_optimising_saves_a_cascade_that_runs(phone, tmp_path):
    offer = {"a": adder(lambda n: n % 5 == 0), "b": adder(lambda n: n % 5 == 1, price=2), "dear": adder(price=99)}
    with site(tmp_path, models=offer) as client:
        prepare(client, 120)
        visit(phone, client, "compare")
        phone.get_by_label("Aim").select_option("cheapest")
        for name in ("plain", *offer):
            phone.get_by_label(name, exact=True).check()
        phone.get_by_label("Model calls").fill("2000")
        key(phone, "Start")
        expect(phone.frame_locator("iframe").locator("body")).to_contain_text("a cascade of")
        assert_fits(phone.frame_locator("iframe"))
        key(phone, "Save the winner")
        phone.get_by_label("Name").fill("thrifty")
        phone.keyboard.press("Enter")
        expect(phone.get_by_role("heading", name="thrifty")).to_be_visible()
        runs = [client.settled(client.start("thrifty", f"{n} + 1")) for n in (5, 7)]
        assert [(run["text"], run["usage"]["model_calls"]) for run in runs] == [("6", 3), ("8", 2)]
        assert client.post("/api/reports/sums-optimize-1/winner", json={"name": "thrifty"}).status_code == 412


def test_it_goes_on_after_a_restart_under_the_same_budget(phone, tmp_path):
    gate, asked = Gate(), []
    with site(tmp_path, models=models(asked=asked, gate=gate), max_runs=1) as client:
        prepare(client)
        name = client.ok("POST", "/api/reports", ORDER | {"limits": {"model_calls": 24}})["name"]
        visit(phone, client, f"reports/{name}")
        expect(phone.get_by_text("10 of 40 runs")).to_be_visible()
        assert client.post("/api/reports", json=ORDER).status_code == 429
        client.ok("DELETE", "/api/data/sums.csv")
    with site(tmp_path, models=models(asked=asked), max_runs=1, port=client.base_url.port) as client:
        expect(phone.locator(".heading")).to_contain_text("Stopped early")
        assert status(client, name)["progress"]["spent"]["model_calls"] == 24 and len(set(asked)) == len(asked) - 1
        expect(phone.get_by_role("button", name="Save the winner")).to_have_count(0)
        key(phone, "Go on")
        expect(phone.get_by_role("dialog")).to_be_visible()
        key(phone, "Go on")
        expect(phone.get_by_role("dialog")).to_contain_text("model_calls is used up")
        phone.get_by_role("dialog").get_by_label("Model calls").fill("60")
        phone.keyboard.press("Enter")
        expect(phone.get_by_role("button", name="Save the winner")).to_be_visible()


def test_the_list_marks_what_did_not_finish_and_has_every_report(phone, tmp_path, monkeypatch):
    home, cases = tmp_path / ".patternry", [(f"{n} + 1", str(n + 1)) for n in range(30)]

    def refuse(_):
        raise ModelError("The provider refused the key.")

    pair = {"good": Direct(model=adder()), MARKUP: Direct(model=adder(lambda _: True))}
    compare(cases, pair, limits=Limits(model_calls=8), folder=home / "compare/short")
    compare(cases, pair | {"good": Direct(model=ScriptedModel(refuse))}, folder=home / "compare/outage")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fixed.py").write_text(
        "import patternry.testing\nmodel = patternry.testing.ScriptedModel(lambda _: '1')\n"
        "agent = patternry.Direct(model=model)"
    )
    for data, *more in (["eval.2024.csv"], ["eval.2025.csv"], ["eval.2025.csv", "--out", "far/away"]):
        (tmp_path / data).write_text("task,answer\n0 + 1,1\n")
        assert run_command(["compare", data, "--agent", "fixed.py:agent", *more]) == 0
    with site(home) as client:
        visit(phone, client, "reports")
        rows = phone.locator("tbody tr")
        expect(rows).to_have_count(5)
        expect(rows.filter(has_text="short")).to_contain_text("Stopped early")
        expect(rows.filter(has_text="outage")).to_contain_text("Failed")
        assert phone.locator("tbody .tag").all_text_contents() == ["direct"] * 3
        expect(phone.locator("tbody")).not_to_contain_text("Use good")
        assert not (home / "compare/outage/winner.toml").exists()
        assert_fits(phone), assert_inert(phone)
        phone.get_by_role("link", name="short").press("Enter")
        expect(phone.locator(".heading").get_by_role("status")).to_have_text("Stopped earlyComparison")
        phone.go_back()
        phone.get_by_role("link", name="away").press("Enter")
        body = phone.frame_locator("iframe").locator("body")
        expect(body).to_have_css("background-color", "rgb(20, 23, 22)")
        key(phone, "Light theme")
        expect(body).to_have_css("background-color", "rgb(247, 246, 242)")
        key(phone, "Save the winner")
        phone.keyboard.press("Enter")
        expect(phone.get_by_role("dialog").get_by_role("alert")).to_contain_text("Not allowed here")


def test_a_finished_run_becomes_a_case(phone, tmp_path):
    with site(tmp_path, models=models()) as client:
        prepare(client, 2)
        run_id = client.settled(client.start("plain", f'7 + 1, "ü"\n{MARKUP}'))["run_id"]
        visit(phone, client, f"runs/{run_id}")
        for file, told in (("sums.csv", "sums.csv now has 3 cases."), ("", "cases.jsonl now has 1 case.")):
            key(phone, "Add as a case")
            expect(phone.get_by_label("Expected answer")).to_have_value("8")
            phone.get_by_label("Expected answer").fill("eight")
            phone.get_by_label("Data file").select_option(file)
            assert_fits(phone)
            key(phone, "Add")
            expect(phone.locator("#toast")).to_have_text(told)
            case = load_cases(tmp_path / "data" / (file or "cases.jsonl"))[-1]
            assert (case.text, case.expected) == (f'7 + 1, "ü"\n{MARKUP}', "eight")
        visit(phone, client, "compare")
        expect(region(phone, "Data")).to_contain_text(MARKUP)
        assert_inert(phone), assert_fits(phone)

        def add(name, **more):
            return client.post(f"/api/data/{name}/cases", json={"run_id": run_id, **more}).status_code

        upload(client, "own.jsonl", '{"question": "1 + 1", "gold": 2}')
        assert [add("cases.jsonl"), add("sums.csv", answer="=1+1"), add("a.xlsx"), add("own.jsonl")] == [
            409,
            422,
            422,
            200,
        ]
        assert json.loads(client.get("/api/data/own.jsonl/file").text.splitlines()[1])["gold"] == "8"


def test_spending_is_drawn_by_day_agent_and_budget(phone, tmp_path):
    budget = Budget("acme", Limits(model_calls=100), per="month")
    with site(tmp_path, models=models(), budget=budget) as client:
        visit(phone, client, "spending")
        expect(phone.get_by_text("Nothing was spent")).to_be_visible()
        prepare(client, 4)
        for _ in range(2):
            client.settled(client.start("plain", "1 + 1"))
        refused = client.post("/api/reports", json=ORDER)
        assert refused.status_code == 422 and "model_calls=98 left" in refused.text
        ended(client, client.ok("POST", "/api/reports", ORDER | {"limits": {"model_calls": 90}})["name"])
        phone.reload()
        expect(phone.get_by_label("Measure")).to_have_value("usd")
        key(phone, "Measure", "combobox", "End")
        expect(region(phone, "Budget acme, this month")).to_contain_text("10 of 100, 90 left")
        expect(region(phone, "By agent").locator(".bar")).to_have_text(["(sums-compare-1)8", "plain2"])
        wide, narrow = (bar.bounding_box()["width"] for bar in region(phone, "By agent").locator("i").all())
        assert wide / narrow == pytest.approx(4, abs=0.05)
        key(phone, "Period", "combobox", "Home")
        days = region(phone, "By day").locator("i")
        expect(days).to_have_count(7)
        assert [day.bounding_box()["height"] > 100 for day in days.all()] == [False] * 6 + [True]
        assert_fits(phone)


def test_what_cannot_be_done_is_refused_and_leaves_no_report(tmp_path):
    with site(tmp_path, models=models() | {"free": ScriptedModel([])}) as client:
        prepare(client)
        upload(client, "code.csv", "task,test\nWrite f,assert f() == 1\n")
        refusals = {
            "Not allowed": {"models": ["openai:gpt"]},
            "No price is known": {"models": ["free"], "limits": {"usd": 1}},
            "code tool is not allowed": {"data": "code.csv"},
            "scorer": {"scorer": "evil.py:run"},
            "no data file": {"data": "../runs.db"},
            "Unknown column": {"answer_column": "total"},
        }
        for advice, change in refusals.items():
            refused = client.post("/api/reports", json=ORDER | change)
            assert refused.is_client_error and advice in refused.text and str(tmp_path) not in refused.text
        assert [upload(client, name, "task\nNew").status_code for name in ("sums.csv", ".env")] == [409, 422]
        assert client.ok("GET", "/api/reports") == []
