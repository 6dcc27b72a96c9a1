"""Eight processes and 400 runs on one budget, while processes are killed in the middle of their calls."""

import asyncio
import itertools
import json
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from patternry import open_store
from patternry.testing import FakeProvider
from tests.support import patternry

WORKER = """
import sys
from patternry import Budget, Direct, Limits, Price
from patternry.models.chat import ChatModel

number, store, provider = sys.argv[1:]
agent = Direct(model=ChatModel("fake", base_url=provider, price=Price(input=3, output=15)))
tasks = [f"{number} {task} " + "Say more. " * 100 for task in range(50)]
agent.map(tasks, concurrency=2, store=store, budget=Budget("team", Limits(usd=1)))
"""
KILL_AT = (20, 50, 80, 110, 140, 170)


def bill(store):
    """What the provider charged, and how many processes were killed."""
    running, kills, calls, others_ended = {}, [], itertools.count(1), threading.Semaphore(0)

    def respond(request):
        task = request.messages[-1].text
        if next(calls) in KILL_AT:
            (caller := running[int(task.split()[0])]).kill()
            caller.wait()
        return "word " * (100 + zlib.crc32(task.encode()) % 150)

    def work(number):
        while True:
            with subprocess.Popen([sys.executable, "-c", WORKER, str(number), store, provider.url]) as worker:
                running[number] = worker
            if worker.returncode != -9:
                others_ended.release()
                return worker.returncode
            kills.append(number)
            if kills[0] == number and kills.count(number) == 1:  # so what it held has to come back without it
                for _ in range(7):
                    others_ended.acquire()

    with FakeProvider(respond) as provider, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [0] * 8
    return (3 * provider.usage.input_tokens + 15 * provider.usage.output_tokens) / 1e6, len(kills)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_budget_is_used_up_and_not_passed(kind, request, tmp_path):
    store = request.getfixturevalue("url") if kind == "postgres" else str(tmp_path / "runs.db")
    billed, kills = bill(store)
    report = json.loads(patternry("spend", "--json", "--store", store, cwd=tmp_path).stdout)
    account = report["budgets"][0]["limits"]["usd"]
    statuses = [run.status for run in asyncio.run(open_store(store).runs(limit=1000))]
    print(
        f"{kind}: billed ${billed:.4f}, account ${account['spent']:.4f}, runs ${report['total']['usd']:.4f}, {kills=}"
    )
    assert kills >= 5 and len(statuses) == 400 and set(statuses) == {"done", "limit"}
    assert 0.9 <= billed <= 1 and 0.9 <= account["spent"] <= 1 and account["reserved"] == 0
    assert report["total"]["usd"] < billed < report["total"]["usd"] + report["unsettled"]["most_usd"]
