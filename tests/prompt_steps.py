"""`make docs`: ends each pattern's page with its prompt steps, as the code has them."""

import re

from patternry.agentfile.catalog import pattern_class
from patternry.core.base.templates import placeholders
from patternry.patterns import BUILT_IN
from tests.support import ROOT

SECTION = re.compile(r"(?ms)^## Prompt steps\n.*?(?=^## |\Z)")


def page_of(name):
    return ROOT / "docs" / "patterns" / f"{name}.md"


def section_of(name):
    lines = ["## Prompt steps", "", "<!-- Written by `make docs`. -->"]
    if not (prompts := pattern_class(name).default_prompts):
        return "\n".join([*lines, "It has none.", ""])
    lines += [f"`prompts={{STEP: TEXT}}` replaces one, and `patternry patterns {name}` prints their texts.", ""]
    lines += ["| Step | Placeholders |", "|---|---|"]
    for step, template in prompts.items():
        lines.append(f"| `{step}` | {', '.join(f'`{{{each}}}`' for each in placeholders(template)) or 'none'} |")
    return "\n".join([*lines, ""])


def current_text(name):
    prose = SECTION.sub("", page_of(name).read_text(encoding="utf-8"))
    return f"{prose.rstrip()}\n\n{section_of(name)}"


if __name__ == "__main__":
    for name in BUILT_IN:
        page_of(name).write_text(current_text(name), encoding="utf-8")
