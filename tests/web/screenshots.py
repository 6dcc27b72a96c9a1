"""Every screen in both themes, from scripted runs: python -m tests.web.screenshots FOLDER [SCREEN...]

With no arguments, it makes the pictures in docs/images.
"""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from patternry import Price
from patternry.testing import ScriptedModel
from tests.web import showcase
from tests.web.rig import TOKEN, chromium, site
from tests.web.test_page_reports import ended, upload

LIMITS = {"model_calls": 40, "tokens": 20_000, "usd": 0.25}
IMAGES = Path(__file__).parents[2] / "docs" / "images"
PICTURES = {"chat": ("chat", 1000), "run": ("quoter", 1000), "report": ("report", 760)}


def adder(up_to, price):
    def reply(request):
        return str(2 * min(up_to, int(request.messages[-1].text.split()[0])))

    return ScriptedModel(reply, price=Price(input=price, output=5 * price))


# A winner's file can name only a model that is at the top of a module.
LARGE, MEDIUM, SMALL = adder(20, price=15), adder(20, price=3), adder(11, price=1)


def prepare(client):
    """The address of each screen."""
    limits = {"quoter": {"model_calls": 6, "tool_calls": 10, "tokens": 4000, "usd": 0.02}}
    runs = {}
    for name, task in showcase.TASKS.items():
        runs[name] = client.settled(client.start(name, task, limits=limits.get(name, LIMITS)))["run_id"]
    runs["limit"] = client.start("researcher", "Tubeless tyres", limits={"model_calls": 4})
    runs["question"] = client.start({"pattern": "human", "name": "desk"}, "Which supplier should we use for tyres?")
    steps = {name: client.settled(run_id)["steps"] for name, run_id in runs.items()}
    screens = {name: f"runs/{run_id}" for name, run_id in runs.items()}
    screens["quoter"] += f"?step={[step['key'] for step in steps['quoter'] if step['kind'] == 'tool'][-2]}"
    screens["workshop"] += f"?step={steps['workshop'][-1]['key']}"

    for session, names in {"offer": ["workshop"], "wax": ["researcher"], "leeds": ["quoter", "buyer"]}.items():
        for name in names:
            client.settled(client.start(name, showcase.TASKS[name], session=session))
    screens["chat"] = "chat/leeds"

    client.ok("PUT", "/api/agents/adder", {"pattern": "direct"})
    upload(client, "sums.csv", "question,answer\n" + "".join(f"{n} + {n}?,{2 * n}\n" for n in range(1, 21)))
    order = {"data": "sums.csv", "agents": ["adder"], "models": ["large", "medium", "small"], "limits": {"usd": 1}}
    report = client.ok("POST", "/api/reports", order)["name"]
    ended(client, report)
    screens["report"] = f"reports/{report}"
    pages = ["agents", "agents/file-writer", "agents/quoter", "agents/debate/edit", "agents/file-writer/edit", "new"]
    pages += ["runs", "inbox", "compare", "reports", "spending"]
    return screens | {page.replace("/", "-"): page for page in pages}


def photograph(page, folder, name):
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        page.screenshot(path=folder / f"{name}-{theme}.png", full_page=True)


@contextmanager
def showing():
    """The sign-in page, with the token typed, and the address of each screen."""
    with tempfile.TemporaryDirectory() as home:
        models = {"large": LARGE, "medium": MEDIUM, "small": SMALL}
        with site(Path(home), agents=showcase.agents(pace=0.6), models=models) as client:
            screens = prepare(client)
            with chromium() as browser:
                page = browser.new_page(viewport={"width": 1400, "height": 1000})
                page.on("pageerror", lambda error: print(error.stack))
                page.goto(client.url)
                page.get_by_label("Token").fill(TOKEN)
                yield page, {name: f"{client.url}/#/{screen}" for name, screen in screens.items()}


def show(page, address):
    page.goto(address)
    page.locator("main:not([aria-busy])").wait_for()
    page.wait_for_timeout(3000)


def main(folder=None, *wanted):
    with showing() as (page, screens):
        if folder:
            photograph(page, Path(folder), "sign-in")
        page.keyboard.press("Enter")
        page.get_by_role("heading", name="Agents").wait_for()
        if folder:
            for name in wanted or screens:
                show(page, screens[name])
                photograph(page, Path(folder), name)
            return
        for picture, (name, height) in PICTURES.items():
            page.set_viewport_size({"width": 1400, "height": height})
            show(page, screens[name])
            page.screenshot(path=IMAGES / f"{picture}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
