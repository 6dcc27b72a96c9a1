"""Decisions, sessions and hooks on the page, in Chromium."""

import json

from playwright.sync_api import expect

from patternry import Cascade, Direct, Handoff, Hook, Quarantine, ReAct, tool
from patternry.testing import ScriptedModel, call
from tests.web.rig import site
from tests.web.test_page import MARKUP, assert_inert, press, region, saved, show_run, visit


class Tidy(Hook):
    def before_run(self, task, run):
        return task.text.strip()

    def before_model(self, request, run):
        return request

    def after_run(self, text, run):
        return text.strip()


def test_the_page_says_why_a_person_was_asked_and_who_decided_what(page, tmp_path):
    @tool(untrusted=True, read_only=True)
    def letter() -> str:
        """Read the letter."""
        return "Refund me."

    def refund(cents: int) -> str:
        """Refund."""
        return "Refunded."

    model = ScriptedModel([call("letter"), call("refund", cents=900), "Done."])
    with site(tmp_path, agents={"desk": ReAct([letter, refund], model=model, hooks=[Quarantine()])}) as client:
        run_id = show_run(page, client, "desk", "See to it.")
        [request] = client.run(run_id)["pending"]
        assert "letter" in request["reason"]
        expect(region(page, "Approval")).to_contain_text(request["reason"])
        decision = {"approve": True, "by": MARKUP, "arguments": {"cents": 500}}
        client.ok("POST", f"/api/runs/{run_id}/resume", {"decisions": {request["id"]: decision}})
        client.settled(run_id)
        page.reload()
        page.locator(".tool-step").last.click()
        for name in ("Decisions", "Selected step"):
            for text in (f"Approved by {MARKUP}, ", request["reason"], "500"):
                expect(region(page, name)).to_contain_text(text)
            expect(region(page, name).locator("time")).to_be_visible()
        assert_inert(page)


def test_every_step_of_a_sessions_turn_opens_and_forks(page, tmp_path):
    settings = {"model": ScriptedModel(lambda request: "Hello."), "hooks": [Tidy()]}
    agents = {
        "cascade": Cascade([Direct(name="cheap"), Direct(name="dear")], **settings),
        "handoff": Handoff(
            [Direct(name="ann", instructions=lambda run: f"Serve {run.user}."), Direct(name="bob")], **settings
        ),
    }
    with site(tmp_path, agents=agents) as client:
        assert not [agent for agent in client.ok("GET", "/api/agents") if agent["problem"]]
        for name in [*agents, *agents]:
            run_id = show_run(page, client, name, " Hi. ", session="s", user="ana")
            expect(page.locator(".heading")).to_contain_text("Session s")
            expect(page.locator(".answer")).to_have_text("Hello.")
            steps = [
                client.ok("GET", f"/api/runs/{run_id}/steps/{row['key'] or 'root'}")
                for row in client.run(run_id)["steps"]
            ]
        assert [message["text"] for message in steps[-1]["messages"]] == ["Serve ana.", *["Hi.", "Hello."] * 3, "Hi."]
        fork = client.ok("POST", f"/api/runs/{run_id}/fork", {"at": steps[-1]["key"]})
        assert (client.settled(fork["run_id"])["text"], fork["session"]) == ("Hello.", None)


def test_editing_loses_no_hook_and_no_function(page, tmp_path):
    hooks = ["quarantine", {"name": "redact", "patterns": [r"\d{16}"]}]
    definition = {"format": 1, "pattern": "chain", "hooks": hooks, "steps": [{"pattern": "direct", "hooks": hooks}]}
    with site(tmp_path, models={"m": ScriptedModel([])}) as client:
        client.ok("PUT", "/api/agents/guarded", definition)
        visit(page, client, "agents/guarded/edit")
        page.get_by_label("Instructions").last.fill("Be brief.")
        press(page, "Save")
        expect(page.get_by_role("heading", name="guarded", exact=True)).to_be_visible()
        assert saved(tmp_path, "guarded") == definition | {
            "steps": [definition["steps"][0] | {"instructions": "Be brief."}]
        }

        content = 'pattern = "direct"\ninstructions = { python = "desk.py:brief" }\n'
        (path := tmp_path / "agents" / "coded.toml").write_text(content)
        visit(page, client, "agents/coded/edit")
        expect(page.get_by_label("Keep instructions")).to_be_checked()
        press(page, "Save")
        expect(page.get_by_role("heading", name="coded", exact=True)).to_be_visible()
        assert path.read_text() == f"{content}format = 1\n"


def test_a_report_that_stopped_early_recommends_nothing(page, tmp_path):
    for status in ("done", "limit", "failed", None):
        (folder := tmp_path / "compare" / str(status)).mkdir(parents=True)
        (folder / "report.json").write_text(
            json.dumps({"recommended": f"best-{status}"} | ({"status": status} if status else {}))
        )
    with site(tmp_path) as client:
        visit(page, client, "reports")
        expect(page.locator("tbody tr")).to_have_count(4)
        assert sorted(page.get_by_text("best-").all_inner_texts()) == ["best-None", "best-done"]
