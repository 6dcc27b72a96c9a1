"""Every screen in both themes, from scripted runs: python -m tests.web.screenshots FOLDER [SCREEN...]

docs/images/run.png is its quoter-light.png.
"""

import sys
import tempfile
from pathlib import Path

from patternry import Direct
from patternry.evals import compare
from patternry.testing import ScriptedModel
from tests.web import showcase
from tests.web.rig import TOKEN, chromium, site

LIMITS = {"model_calls": 40, "tokens": 20_000, "usd": 0.25}


def prepare(client, home):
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

    sums = [(f"{n} + {n}?", str(2 * n)) for n in range(1, 21)]
    candidates = {
        "careful": Direct(model=ScriptedModel(lambda request: str(2 * int(request.messages[-1].text.split()[0])))),
        "hasty": Direct(model=ScriptedModel(lambda request: "4")),
    }
    compare(sums, candidates, folder=home / "compare" / "sums")
    pages = ["agents", "agents/file-writer", "agents/quoter", "agents/debate/edit", "agents/file-writer/edit", "new"]
    return screens | {page.replace("/", "-"): page for page in (*pages, "runs", "inbox", "reports", "reports/sums")}


def photograph(page, folder, name):
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        page.screenshot(path=folder / f"{name}-{theme}.png", full_page=True)


def main(folder, wanted):
    with tempfile.TemporaryDirectory() as home:
        models = {"scripted": ScriptedModel(lambda request: "Hello.")}
        with site(Path(home), agents=showcase.agents(pace=0.6), models=models) as client:
            screens = prepare(client, Path(home))
            with chromium() as browser:
                page = browser.new_page(viewport={"width": 1400, "height": 1000})
                page.on("pageerror", lambda error: print(error.stack))
                page.goto(client.url)
                page.get_by_label("Token").fill(TOKEN)
                photograph(page, folder, "sign-in")
                page.keyboard.press("Enter")
                for name in wanted or screens:
                    page.goto(f"{client.url}/#/{screens[name]}")
                    page.wait_for_timeout(2000)
                    photograph(page, folder, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
