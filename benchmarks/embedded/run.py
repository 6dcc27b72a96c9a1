"""Run each pattern on an easy task with a real model, the embedded one by default.

A pattern's task is the module in `tasks/` that is named as its own is, with `TASK`, `build()` and `is_right(result)`.
One that asks a person also has `approve(pending)`.
"""

import argparse
import dataclasses
import json
import runpy
import sys
import time
from pathlib import Path

from patternry import Limits, MemoryStore, PatternryError
from patternry.core.base.threads import block_on
from patternry.core.journal.recording import Recording
from patternry.patterns import BUILT_IN

TASKS = Path(__file__).parent / "tasks"


def transcript(records, result):
    """Every model call with its whole input, and every tool call, in the order in which they ended."""
    past, parts = Recording(records), []
    for record in records:
        data = record.data
        if record.kind == "model":
            parts.append(f"=== step {record.key}: {data['agent']} calls the model ({data['seconds']:.1f} s)")
            parts += [f"--- {message.role}\n{spoken(message)}" for message in past.thread(data["thread"])]
            parts.append(f">>> reply ({data.get('finish', 'stop')})\n{spoken(past.message(data['reply']))}")
        elif record.kind == "tool":
            parts.append(f"=== step {record.key}: {data['tool']} returns\n{past.message(data['message']).text}")
    parts.append(f"=== {result.status} {result.reason}\n{result.text}")
    parts.append(f"=== state\n{json.dumps(result.state, indent=1, ensure_ascii=False)}\n")
    return "\n".join(parts)


def spoken(message):
    return message.text + "".join(f"\n[calls {call.name} {json.dumps(call.arguments)}]" for call in message.calls)


def run(pattern, options):
    """Print one row of the table, and say whether the run ended as done."""
    case = runpy.run_path(str(TASKS / f"{BUILT_IN[pattern].partition(':')[0].rpartition('.')[2]}.py"))
    agent, store = dataclasses.replace(case["build"](), model=options.model), MemoryStore()
    started = time.monotonic()
    try:
        result = agent.run(
            case["TASK"], store=store, limits=Limits(seconds=options.seconds), approve=case.get("approve")
        )
    except PatternryError as error:
        if error.result is None:
            raise
        result = error.result
    seconds = time.monotonic() - started
    verdict = "right" if result.status == "done" and case["is_right"](result) else "wrong"
    usage = result.usage
    print(f"| {pattern} | {result.status} | {verdict} | {usage.model_calls} | {usage.tool_calls} | {seconds:.0f} |")
    if result.reason:
        print(f"{pattern}: {result.reason}", file=sys.stderr)
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        text = transcript(block_on(store.read(result.run_id)), result)
        (options.out / f"{pattern}.txt").write_text(text, encoding="utf-8")
    return result.status == "done"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help="all of them, if none is named")
    parser.add_argument("--model", default="local")
    parser.add_argument("--out", type=Path, metavar="DIR", help="save each run's transcript here")
    parser.add_argument("--seconds", type=float, help="the time limit of each run")
    options = parser.parse_args()
    if unknown := [name for name in options.patterns if name not in BUILT_IN]:
        parser.error(f"unknown pattern {unknown[0]!r}; choose from {', '.join(BUILT_IN)}")
    sys.stdout.reconfigure(line_buffering=True)
    print("| Pattern | Status | Answer | Model calls | Tool calls | Seconds |\n|---|---|---|---|---|---|")
    ended_well = [run(pattern, options) for pattern in options.patterns or BUILT_IN]
    return 0 if all(ended_well) else 1


if __name__ == "__main__":
    sys.exit(main())
