"""Every Python example in the README and the docs runs, links lead somewhere, and prompt steps are current."""

import re
import subprocess
import sys

import pytest

from patternry.patterns import BUILT_IN
from tests import prompt_steps
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n)?```python\n(.*?)^```$")
FENCED = re.compile(r"(?ms)^(`{3,}).*?^\1$")


def name_of(page):
    return str(page.relative_to(ROOT))


def program_of(page):
    """The page's examples as one script, each on the line where the page has it."""
    text, lines = page.read_text(encoding="utf-8"), []
    for example in EXAMPLE.finditer(text):
        if not example[1]:
            lines += [""] * (text.count("\n", 0, example.start(2)) - len(lines)) + example[2].splitlines()
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=name_of)
def test_the_examples_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(program_of(page), encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_examples_that_are_not_run_still_import_real_names():
    for page in PAGES:
        for excuse, code in EXAMPLE.findall(page.read_text(encoding="utf-8")):
            for line in (
                re.findall(r"(?m)^from (?:patternry|agent_patterns)\S* import [^(\n]+$", code) if excuse else ()
            ):
                exec(line, {})


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.+)$", FENCED.sub("", page.read_text(encoding="utf-8")))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"`[^`\n]*`", "", FENCED.sub("", page.read_text(encoding="utf-8")))
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{name_of(page)}: {link}")
    assert broken == []


def test_each_patterns_page_lists_its_prompt_steps():
    pages = {name: prompt_steps.page_of(name).read_text(encoding="utf-8") for name in BUILT_IN}
    assert [name for name, text in pages.items() if text != prompt_steps.current_text(name)] == [], "Run `make docs`."
