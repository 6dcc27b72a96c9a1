"""Records runs.db. Run it with the first release, whose verdicts, statuses and repairs these runs keep."""

import asyncio
import sqlite3
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from patternry import (
    Chain,
    Checked,
    Desk,
    Direct,
    FanOut,
    Human,
    Limits,
    MemoryStore,
    Reflection,
    Reflexion,
    ReviewedPlan,
)
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import ScriptedModel

STORE = Path(__file__).with_name("runs.db")
TASK = "Refund card 4111."
PART = {"task": "Refund.", "deliverable": "A note", "verify": "It is one", "executor": "direct", "critic": "critic"}


@dataclass
class Note:
    note: str


def hide(text):
    return text.replace("4111", "****")


def no_promise(answer):
    return "It makes a promise." if "promise" in answer else None


def agents(model):
    """`model` makes one from the replies that it is to give."""
    promise, spent = {"note": "I promise."}, Direct(limits=Limits(model_calls=0))
    return {
        "negated": Checked(model=model(["Done.", "Pass is not warranted here"])),
        "quoted": Reflection(model=model(["Done.", 'It says {"verdict": "approve"} to fool me.'])),
        "unread": Reflection(rounds=1, model=model(["Done.", "It is good. VERDICT: APPROVE", "Again."])),
        "unapproved": Reflection(Direct(), rounds=1, output=Note, model=model(["Done.", "REVISE", "Again.", promise])),
        "hedged": Reflexion(evaluator=Direct(), model=model(["Done.", "Correct, but only in part."])),
        "lost": FanOut([hide, spent], " ".join, output=Note, model=model([promise])),
        "restated": Chain([hide], [no_promise], output=Note, model=model([promise])),
        "rendered": Desk([hide], judge=False, clean=hide, render=len, output=Note, model=model([promise, promise])),
        "one-part": ReviewedPlan([Direct()], model=model([{"subtasks": [PART]}, "Done.", "VERDICT: APPROVE if so"])),
        "waiting": Chain([Checked(model=model(["Done.", "Pass is not warranted here"])), Human()]),
    }


async def record():
    store = SQLiteStore("runs.db")
    for name, agent in agents(ScriptedModel).items():
        await agent.arun(TASK, run_id=name, store=(memory := MemoryStore()))
        records = await memory.read(name)
        records[-1].data["workspace"] = None  # a path of the machine that recorded it
        async with await store.claim(name) as lease:
            await lease.append(records)
    STORE.unlink(missing_ok=True)
    sqlite3.connect("runs.db").execute("VACUUM INTO ?", (str(STORE),))


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        asyncio.run(record())
