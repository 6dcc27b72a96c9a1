import csv
import json

import pytest
from playwright.sync_api import sync_playwright

from patternry import Direct
from patternry.evals import analysis, compare
from patternry.testing import ScriptedModel
from tests.evals.helpers import doubles, solver
from tests.support import program

MARKUP = '</pre><img src="x"><script>document.title = "ran"</script>'
FORMULAS = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "a;=1+1", "a\n=1"]


@pytest.mark.parametrize("separator", [",", ";"])
def test_no_csv_cell_can_become_a_formula(tmp_path, separator):
    echo = Direct(model=ScriptedModel(lambda request: request.messages[-1].text))
    compare([(text, text) for text in FORMULAS], dict.fromkeys(FORMULAS, echo), folder=tmp_path)
    for name in ("report.csv", "runs.csv"):
        with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
            cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
        assert any("'=1+1" in cell for cell in cells)
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))] == []


def test_the_files_agree_and_hold_every_run(tmp_path, monkeypatch):
    monkeypatch.setattr(analysis, "MOST_FAILURES", 2)
    report = compare(doubles(10), [solver(lambda n: n < 4)], folder=tmp_path)
    (saved,) = json.loads((tmp_path / "report.json").read_text())["candidates"]
    (row,) = csv.DictReader(report.to_csv().splitlines())
    assert (saved["name"], saved["cases"], saved["correct"], saved["accuracy"]) == ("direct", 10, 4, 0.4)
    assert [float(row["accuracy_low"]), float(row["accuracy_high"])] == saved["interval"]
    runs = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert [run["trace"][0]["output"] for run in runs if not run["correct"]] == ["-1"] * 6
    assert "4 more are in runs.jsonl" in report.to_html()


def test_the_page_in_a_browser(tmp_path):
    agents = {MARKUP: solver(price=5), "a": solver(price=5), "b": solver(price=5)}
    agents["talker"] = Direct(model=ScriptedModel(lambda _: MARKUP))
    compare(doubles(12), agents, trials=2, title=MARKUP, folder=tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "report.html").as_uri())
        assert page.inner_text("h1") == page.inner_text(".verdict h2") == MARKUP
        sections = ["Candidates", "Accuracy against cost", "Paired differences", "Reliability", "Failures"]
        assert page.locator("section > h2").all_inner_texts() == sections
        tops = page.eval_on_selector_all(
            ".plot:visible .name", "all => all.map(name => name.getAttribute('x') + name.getAttribute('y'))"
        )
        assert len(set(tops)) == 4  # though three of the dots coincide
        page.click("summary:has-text('talker')")
        page.click(".failure summary")
        assert page.locator(".trace .out").first.inner_text() == MARKUP
        assert (page.locator("img, script").count(), requests) == (0, [address])
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
