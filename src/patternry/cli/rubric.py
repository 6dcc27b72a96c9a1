"""`patternry rubric`."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import msgspec
from cyclopts import App, Parameter

from patternry.cli.common import (
    JsonOption,
    LimitOptions,
    ModelOption,
    describe_usage,
    exit_code,
    print_json,
    printable,
    say,
)
from patternry.patterns.review.critic import check_critic
from patternry.patterns.review.rubric import load_rubric, read_built_in
from patternry.patterns.review.rubric_check import RubricCheck, RubricReport

rubric = App(name="rubric", help="Check a review rubric against its golden cases.")


@rubric.command
def check(
    file: Annotated[str, Parameter(help="A rubric file, or a built-in rubric: code or prose.")],
    /,
    *,
    model: ModelOption = None,
    critic: Annotated[str | None, Parameter(help="Your own critic: an agent file (TOML), or file.py:name.")] = None,
    no_advice: Annotated[bool, Parameter(help="Do not ask the model for its opinion of the rules.")] = False,
    json: JsonOption = False,
    limits: LimitOptions | None = None,
) -> int:
    """Fail if a BLOCKER category has no golden case, or the critic misjudges one."""
    loaded, own_critic = load_rubric(file), None
    if critic:
        from patternry.agentfile import load

        check_critic(own_critic := load(critic))
    with TemporaryDirectory() as scratch:
        checker = RubricCheck(loaded, Path(scratch), own_critic, advise=not no_advice, model=model)
        result = checker.run("Check the rubric.", limits=limits.build() if limits else None)
    say(describe_usage(result.usage))
    if result.status != "done":
        say(f"The check did not finish. {result.reason}", "red")
        return exit_code(result)
    report = msgspec.convert(result.state["report"], RubricReport)
    if json:
        print_json(result.state["report"])
    else:
        print("\n".join(map(printable, _lines(report))))
    return 0 if report.passed else 1


@rubric.command
def show(name: Annotated[str, Parameter(help="code or prose.")], /) -> int:
    """Print a built-in rubric, to start your own from."""
    print(read_built_in(name), end="")
    return 0


def _lines(report: RubricReport) -> list[str]:
    lines = [
        f"FAIL  {name} is a BLOCKER category with no golden case. Add one that expects it." for name in report.uncovered
    ]
    for case in report.cases:
        if case.mistakes:
            lines += [f"FAIL  {case.name}: {' '.join(case.mistakes)}", *(f"      {line}" for line in case.findings)]
        else:
            lines.append(f"ok    {case.name}")
    lines += [f"warn  {warning}" for warning in report.warnings]
    right = sum(not case.mistakes for case in report.cases)
    outcome = "passes" if report.passed else "fails"
    return [
        *(line.replace("\n", " ") for line in lines),
        f"The rubric {outcome}: {right} of {len(report.cases)} golden cases were judged rightly.",
    ]
