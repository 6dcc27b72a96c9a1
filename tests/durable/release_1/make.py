"""Made the agent files and runs.db.xz, when run on release 0.1 (4808a18). Never run it on a later one."""

import lzma
import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path

from patternry import Limits, agentfile
from patternry.agentfile import references
from patternry.patterns import BUILT_IN
from patternry.testing import ScriptedModel, call
from tests.patterns.callers import CALLERS, caller, seen
from tests.patterns.harness import Case

FOLDER = Path(__file__).parent
BALANCE, CREDIT, REFUND, WIRE = map(call, ("balance", "credit", "refund", "wire"))
TURNS = [[BALANCE], [CREDIT], [BALANCE], [BALANCE, WIRE], [REFUND], [WIRE], [CREDIT], [BALANCE]]
FIRST_PLAN = "1. balance()\n2. credit()"
LOG = references.resolve("shop.py:LOG", FOLDER)


def next_plan(request):
    """Release 0.1 left a repeated call out of its report, so the plans cannot go by how many calls there were."""
    report = seen(request)
    if "= refund" in report:
        return "" if report.count("= wire") > 1 else "1. wire()\n2. credit()\n3. balance()"
    return "1. refund()" if "= wire" in report else "1. balance()\n2. wire()" if "= credit" in report else FIRST_PLAN


def clerk(pattern):
    scripted = caller(pattern, [], TURNS)
    if pattern == "llm-compiler":
        joiner = ScriptedModel(
            lambda request: (
                "Replan: more"
                if "Give your best" not in seen(request) and next_plan(request)
                else "Shown: " + " ".join(seen(request).split())
            )
        )
        scripted = replace(
            scripted, models={"planner": ScriptedModel(lambda r: next_plan(r) or "join()"), "joiner": joiner}
        )
    return replace(agentfile.load(FOLDER / f"{pattern}.toml"), model=scripted.model, models=scripted.models)


def record(store):
    tools = [references.resolve(f"shop.py:{name}", FOLDER) for name in ("balance", "credit", "refund", "wire")]
    for pattern in CALLERS:
        agentfile.save(replace(caller(pattern, tools, TURNS), model=None, models={}), FOLDER / f"{pattern}.toml")
        endings = {"done": {"approve": lambda _: True}, "waiting": {}, "limit": {"limits": Limits(tool_calls=2)}}
        for status, options in endings.items():
            LOG.clear()
            assert (
                clerk(pattern).run("Serve", store=store, run_id=f"shop {pattern} {status}", **options).status == status
            )
    for case in map(Case, BUILT_IN):
        options = {"store": store, "approve": case.approve, "workspace": store.parent / case.pattern}
        calls = case.agent().run(case.task, run_id=f"{case.pattern} done", **options).usage.model_calls
        limits = Limits(model_calls=1 if case.pattern == "review" else calls // 2)  # its files are not kept
        case.agent().run(case.task, run_id=f"{case.pattern} limit", limits=limits, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder, "runs.db"))
        sqlite3.connect(Path(folder, "runs.db")).execute("vacuum into ?", [f"{folder}/copy.db"])
        (FOLDER / "runs.db.xz").write_bytes(lzma.compress(Path(folder, "copy.db").read_bytes()))
