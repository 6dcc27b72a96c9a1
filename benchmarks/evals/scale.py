"""`patternry compare` on many cases against the fake provider: its memory, and what a kill halfway loses.

python benchmarks/evals/scale.py [CASES]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from patternry.testing import FakeProvider

CONCURRENCY = 8
WORKING = "Some working, so that there is a trace worth keeping. " * 40


def answer(request):
    """About 2 kB, and wrong one time in four."""
    n = int(request.messages[-1].text.split()[1])
    return f"{WORKING}\nAnswer: {2 * n if n % 4 else -1}"


@contextmanager
def comparing(folder, cases, provider):
    rows = (json.dumps({"task": f"Double {n}", "answer": 2 * n}) for n in range(cases))
    (folder / "data.jsonl").write_text("\n".join(rows))
    command = [sys.executable, "-m", "patternry", "compare", "data.jsonl", "--patterns", "direct", "--out", "out"]
    command += ["--model", "openai:fake", "--concurrency", str(CONCURRENCY)]
    environment = os.environ | {"OPENAI_BASE_URL": provider.url}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def kill_and_resume(folder, cases):
    killed = threading.Event()

    def respond(request):
        if len(provider.requests) > cases // 2 and not killed.is_set():
            process.kill()
            killed.set()
        return answer(request)

    with FakeProvider(respond) as provider:
        with comparing(folder, cases, provider) as process:
            process.wait()
        before = len(provider.requests)
        with comparing(folder, cases, provider) as resumed:
            resumed.wait()
    report = json.loads((folder / "out/report.json").read_text())
    again = report["spent"]["model_calls"]
    return {
        "asked": before,
        "kept": report["reused"],
        "asked again": again,
        "correct": report["candidates"][0]["correct"],
    }


def peak_memory(folder, cases):
    """In MB, and seconds of CPU. The kernel's own figure for a child would include what it inherited from us."""
    with FakeProvider(answer) as provider, comparing(folder, cases, provider) as process:
        peak, before = 0, os.times()
        while True:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM:" in status else peak
            try:
                process.wait(0.02)
                return peak / 1024, sum(os.times()[2:4]) - sum(before[2:4])
            except subprocess.TimeoutExpired:
                continue


if __name__ == "__main__":
    most = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for cases in (most // 10, most, most * 2):
        with tempfile.TemporaryDirectory() as folder:
            print(
                "{:,} cases: {:.0f} MB at most, {:.1f} s of CPU".format(cases, *peak_memory(Path(folder), cases)),
                flush=True,
            )
    with tempfile.TemporaryDirectory() as folder:
        print(f"{most:,} cases, killed halfway: {kill_and_resume(Path(folder), most)}")
