"""Runs in which the first release gave text for an inner agent's value. Run this on it to write `runs.json`."""

import asyncio
import json
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from patternry import Checked, Direct, MemoryStore, ReAct, Reflexion, Vote
from patternry.testing import ScriptedModel

RUNS = Path(__file__).with_name("runs.json")
ANSWER = '{ "total":  3 }'


@dataclass
class Invoice:
    total: int


def no_objection(answer):
    return None


def passes(answer):
    return True


INNER = Direct(output=Invoice)
CHECKED = Checked(INNER, [no_objection], name="bill")
CASES = {
    "checked": (CHECKED, [ANSWER]),
    "vote": (Vote(INNER, 1), [ANSWER]),
    "reflexion": (Reflexion(INNER, passes), [ANSWER]),
    "nested": (Checked(Vote(INNER, 1), [no_objection]), [ANSWER]),
    "as a tool": (
        ReAct([CHECKED], protocol="text", output=Invoice),
        ['Action: bill\nAction Input: {"task": "Bill it."}', ANSWER, f"Final Answer: {ANSWER}"],
    ),
}


async def record():
    runs = {}
    for name, (agent, replies) in CASES.items():
        store = MemoryStore()
        result = await replace(agent, model=ScriptedModel(replies)).arun("Bill it.", store=store, run_id="run")
        assert result.status == "done" and result.usage.model_calls == len(replies), result
        runs[name] = await store.read("run")
    RUNS.write_text(json.dumps(msgspec.to_builtins(runs), separators=(",", ":")) + "\n")


if __name__ == "__main__":
    asyncio.run(record())
