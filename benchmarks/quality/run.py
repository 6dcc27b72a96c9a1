"""How often each pattern is right on a real model, the embedded one by default. The same command again resumes.

A target is SUITE[:PATTERNS[:CASES]]: calls-2:react,rewoo:30 runs two patterns on 30 cases. docs/figures.md lists each
suite's patterns. With no target it runs them all, which takes over a million tokens. Nothing caps the money.
Change prompts only from what --development shows. The reported cases' transcripts are never printed.
"""

import argparse
import asyncio
import dataclasses
import re
import sys
from pathlib import Path

from suites import SUITES

from patternry import Limits, PatternryError
from patternry.evals import acompare
from patternry.evals.statistics import accuracy_interval, critical_value, difference_interval
from patternry.models import LocalModel

TARGETS = [
    *(f"calls-{calls}:react:21" for calls in (1, 2, 3, 4)),
    "calls-2:rewoo,llm-compiler,plan-and-execute,autonomous,supervisor,drop-in-react:20",
    "calls-2:direct,lats,code-act",
    "humaneval::123",
    *(suite for suite in SUITES if not suite.startswith(("calls", "humaneval"))),
]
CASES = 10
RUN_LIMITS = Limits(model_calls=24)
PARTS_AT_ONCE = 12
HEADER = "| Suite | Pattern | Right | 95% interval | Wrong, yet `done` | Tokens a run | Points against `direct` |"


def model_named(name):
    """The embedded model gets a slot and room for most of the runs that are under way."""
    provider, _, source = name.partition(":")
    return LocalModel(source, window=24_576, slots=12) if provider == "local" else name


def parts_of(target, development):
    suite, patterns, count = [*target.split(":"), "", ""][:3]
    if suite not in SUITES or not re.fullmatch(r"([1-9]\d*)?", count):
        sys.exit(f"{target!r} is not SUITE[:PATTERNS[:CASES]]. The suites are {', '.join(SUITES)}.")
    parts = SUITES[suite](development, int(count or CASES))
    names = patterns.split(",") if patterns else list(parts[0].agents)
    if unknown := set(names) - set(parts[0].agents):
        sys.exit(f"{suite} has no {unknown.pop()}. It has {', '.join(parts[0].agents)}.")
    return suite, [dataclasses.replace(part, agents={name: part.agents[name] for name in names}) for part in parts]


async def measure(suite, parts, options, places):
    model = model_named(options.model)
    side = "development" if options.development else "reported"
    folder = options.folder / side / re.sub(r"[^\w.-]", "-", options.model) / suite

    async def one(part, name):
        """Each pattern has its own ledger, so any choice of patterns resumes."""
        async with places:
            report = await acompare(
                part.cases,
                {name: dataclasses.replace(part.agents[name], model=model)},
                scorer=part.scorer,
                folder=folder / name / part.name,
                fresh=options.fresh,
                run_limits=RUN_LIMITS,
                concurrency=3 if len(parts) == 1 else 1,  # each of llama.cpp's slots has to read the tools anew
            )
        if report[name].outages or report[name].runs < len(part.cases):
            sys.exit(f"{suite} is unfinished, so run it again. {report.reason or 'The provider failed some runs.'}")
        return list(report.runs())

    async def pattern(name):
        return [run for runs in await asyncio.gather(*(one(part, name) for part in parts)) for run in runs]

    names = list(parts[0].agents)
    runs = dict(zip(names, await asyncio.gather(*map(pattern, names)), strict=True))
    for name in names:
        if options.transcripts:
            print(*map(transcript, runs[name]), sep="\n", file=sys.stderr)
        print(row(suite, name, runs[name], runs.get("direct")), flush=True)


def is_right(run):
    """An answer that a limit or a reviewer held back does not count."""
    return run.correct and run.status == "done"


def row(suite, name, runs, direct):
    marks = {run.case: float(is_right(run)) for run in runs}
    low, high = accuracy_interval(list(marks.values()), len(runs))
    against = ""
    if direct and name != "direct":
        differences = [marks[run.case] - is_right(run) for run in direct]
        ends = [100 * end for end in difference_interval(differences, critical_value())]
        against = f"{100 * sum(differences) / len(direct):+.0f} ({ends[0]:+.0f} to {ends[1]:+.0f})"
    silent = sum(run.status == "done" and not run.correct for run in runs)
    tokens = sum(run.tokens for run in runs) / len(runs)
    right = f"{sum(marks.values()):.0f} of {len(runs)} | {100 * low:.0f}–{100 * high:.0f}%"
    return f"| {suite} | {name} | {right} | {silent} | {tokens:,.0f} | {against} |"


def transcript(run):
    verdict = "RIGHT" if is_right(run) else "WRONG"
    lines = [f"=== {verdict} {run.candidate} {run.case} ({run.status} {run.reason}): {run.task}"]
    lines += [f"{'  ' * (step.depth + 1)}{step.kind} {step.name}: {step.output!r}" for step in run.trace if step.output]
    return "\n".join([*lines, f"  answer {run.answer!r:.300}, expected {run.expected!r:.100}"])


async def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"suites: {', '.join(SUITES)}")
    parser.add_argument("--model", default="local", help="such as openai:NAME or local:PATH (default: %(default)s)")
    parser.add_argument(
        "--folder", type=Path, default=Path(".patternry/quality"), help="for the runs (default: %(default)s)"
    )
    parser.add_argument("--fresh", action="store_true", help="forget the kept runs, as after a change to the code")
    parser.add_argument("--development", action="store_true", help="use the cases for development")
    parser.add_argument("--transcripts", action="store_true", help="print each development run to standard error")
    options = parser.parse_args(arguments)
    if options.transcripts and not options.development:
        parser.error("--transcripts needs --development: a reported case that has been read can no longer be reported.")
    targets = [parts_of(target, options.development) for target in options.targets or TARGETS]
    print(HEADER, "|---" * 7 + "|", sep="\n", flush=True)
    places = asyncio.Semaphore(PARTS_AT_ONCE)
    await asyncio.gather(*(measure(suite, parts, options, places) for suite, parts in targets))


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except PatternryError as error:
        sys.exit(str(error))
