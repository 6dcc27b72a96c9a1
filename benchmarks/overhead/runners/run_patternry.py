import os
import tempfile
from pathlib import Path

import common

from patternry import ReAct


async def build(url, model, cap):
    os.environ["OPENAI_BASE_URL"] = url
    limit = {"max_steps": cap} if cap else {}
    agent = ReAct(model=f"openai:{model}", instructions=common.SYSTEM, tools=[common.add], **limit)
    store, runs = None, 0
    if os.environ.get("PEER") == "patternry_sqlite":
        folder = tempfile.TemporaryDirectory()
        store = f"{folder.name}/runs.db"

        async def weigh():
            import sqlite3

            with sqlite3.connect(store) as db:
                db.execute("pragma wal_checkpoint(truncate)")
            common.result["db_mb_per_run"] = round(Path(store).stat().st_size / runs / 1e6, 3)
            folder.cleanup()

        common.cleanup.append(weigh)

    async def run():
        nonlocal runs
        runs += 1
        return (await agent.arun(common.PROMPT, store=store)).output

    async def stream():
        return "".join([event.text async for event in agent.stream(common.PROMPT) if event.kind == "text"])

    return stream if common.streamed(model) else run


common.main(build)
