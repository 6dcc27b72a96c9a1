"""Patternry's overhead beside six peers and two bare loops, all in one run.

    python bench.py [SUITE ...] [--only NAME ...]

Each framework gets an environment of its own, pinned by locks/, under $VENVS (default: .tools/bench). A step is one
model call in a tool loop against mock_llm.py on loopback. The figure is the client's CPU time, and every answer is
checked. Keep the machine idle, and compare only figures from one run.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
VENVS = Path(os.environ.get("VENVS") or ROOT / ".tools" / "bench")
UV = os.environ.get("UV", "uv")
PEERS = ["agno", "autogen", "openai_agents", "pydantic_ai", "langgraph", "smolagents"]
ROUNDS = {"steps": 5, "streamed": 3, "concurrent": 3}
FLOORS = ["pyreqwest", "aiohttp"]
JOURNALED = ["patternry_sqlite", "langgraph_sqlite"]
Row = dict[str, float]


def environment(name: str) -> Path:
    return VENVS / ("patternry" if name == "patternry_sqlite" else name)


def install(name: str) -> None:
    ours = ["--reinstall-package", "patternry", "--constraints", str(ROOT / "constraints.txt"), str(ROOT)]
    packages = ours if name.startswith("patternry") else ["--requirements", str(HERE / "locks" / f"{name}.txt")]
    subprocess.run([UV, "venv", "-q", "--clear", "--python", sys.executable, environment(name)], check=True)
    subprocess.run([UV, "pip", "install", "-q", "--compile-bytecode", "-p", environment(name), *packages], check=True)


@contextlib.contextmanager
def mock(*options: str) -> Iterator[str]:
    command = [sys.executable, HERE / "mock_llm.py", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextlib.contextmanager
def mock_with_tls() -> Iterator[tuple[str, str]]:
    """The address, and the file of the throwaway authority that signed its certificate."""
    with tempfile.TemporaryDirectory() as folder:
        trustme = [UV, "run", "-q", "--no-project", "--with", "trustme", "python", "-m", "trustme", "-q"]
        subprocess.run([*trustme, "-i", "127.0.0.1"], cwd=folder, check=True)
        with mock("--tls", f"{folder}/server.pem", f"{folder}/server.key") as url:
            yield url, f"{folder}/client.pem"


def run(name: str, url: str, mode: str, script: str, repeats: int = 1, **variables: str) -> Row:
    runner = HERE / "runners" / f"run_{name.removesuffix('_sqlite')}.py"
    command = [environment(name) / "bin/python", runner, url, mode, f"--model={script}", f"--n={repeats}"]
    started = time.time()
    env = {**os.environ, "PEER": name, **variables}
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=env)
    if done.returncode:
        sys.exit(f"{name} crashed:\n{done.stderr[-2000:]}")
    row = json.loads(done.stdout.splitlines()[-1])
    return row | {"first_answer_at_s": row["first_answer_at"] - started}


def steps(name: str, url: str) -> Row:
    # The cheap ones repeat more, so that each figure rests on a similar stretch of time.
    more = 1 if name in (*PEERS, "langgraph_sqlite") else 7
    short, long = run(name, url, "steps", "steps-10", 15 * more), run(name, url, "steps", "steps-100", 3 * more)
    row = {"ms_per_step_10": short["cpu_ms_per_step"], "ms_per_step_100": long["cpu_ms_per_step"]}
    if name in JOURNALED:
        row |= {"kb_10": short["db_mb_per_run"] * 1e3, "kb_100": long["db_mb_per_run"] * 1e3}
    if name == "patternry_sqlite":
        row["kb_1000"] = run(name, url, "steps", "steps-999", 1)["db_mb_per_run"] * 1e3
    return row


def streamed(name: str, _: str) -> Row:
    if name in FLOORS:
        return {}
    with mock_with_tls() as (url, authority):
        row = run(name, url, "steps", "steps-10-streamed", 15 if name in PEERS else 105, SSL_CERT_FILE=authority)
    return {"ms_per_step_streamed_tls": row["cpu_ms_per_step"]}


def startup(name: str, url: str) -> Row:
    samples = [run(name, url, "startup", "steps-1") for _ in range(5)]
    return {"first_answer_s": statistics.median(sample["first_answer_at_s"] for sample in samples)}


def concurrent(name: str, url: str) -> Row:
    row = run(name, url, "concurrent", "steps-3-delay-200", 1000)
    figures = {"cpu_s_1000_runs": row["cpu_s"], "peak_mb": row["peak_rss_mb"], "failures": row["failures"]}
    if name == "patternry":
        row = run(name, url, "concurrent", "steps-3-delay-200", 10_000)
        figures |= {"cpu_s_10000_runs": row["cpu_s"], "peak_mb_10000": row["peak_rss_mb"]}
        figures["failures"] += row["failures"]
    return figures


def size(name: str, _: str) -> Row:
    return {"packages": len(list(environment(name).glob("lib/python*/site-packages/*.dist-info")))}


def summary(column: str, values: list[float]) -> float:
    return sum(values) if column == "failures" else statistics.median(values)


def print_table(rows: dict[str, Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print("| |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(f"{row[c]:.4g}" if c in row else "" for c in columns), "|")


def print_ratios(rows: dict[str, Row]) -> None:
    ours, journaled = rows.get("patternry", {}), rows.get("patternry_sqlite", {})
    for column, value in ours.items():
        peers = {name: rows[name][column] for name in PEERS if column in rows.get(name, ())}
        if peers and column != "failures":
            best = min(peers, key=peers.__getitem__)
            print(f"{column}: the best peer ({best}) takes {peers[best] / value:.1f} times ours")
    if "ms_per_step_10" in ours:
        print(f"a step at 100 steps costs {ours['ms_per_step_100'] / ours['ms_per_step_10']:.2f} times one at 10")
    if "cpu_s_10000_runs" in ours:
        print(f"10,000 runs cost {ours['cpu_s_10000_runs'] / ours['cpu_s_1000_runs']:.1f} times 1,000")
    if "kb_100" in journaled and "langgraph_sqlite" in rows:
        for column in ("ms_per_step_100", "kb_100"):
            ratio = rows["langgraph_sqlite"][column] / journaled[column]
            print(f"journaled {column}: LangGraph with SQLite takes {ratio:.1f} times ours")
        print(f"1,000 steps take {journaled['kb_1000'] / journaled['kb_100']:.2f} times the bytes of 100")


def main() -> None:
    suites = {suite.__name__: suite for suite in (steps, streamed, startup, size, concurrent)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"of {', '.join(suites)}; default: all")
    parser.add_argument("--only", nargs="+", choices=["patternry", *FLOORS, *PEERS, *JOURNALED])
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - suites.keys():
        parser.error(f"no such suite: {', '.join(unknown)}")
    rows: dict[str, Row] = {name: {} for name in arguments.only or ["patternry", *FLOORS, *PEERS, *JOURNALED]}
    for name in rows:
        install(name)
    with mock() as url:
        for suite in arguments.suites or suites:
            samples: dict[str, list[Row]] = {name: [] for name in rows if name not in JOURNALED or suite == "steps"}
            for _ in range(ROUNDS.get(suite, 1)):  # in turns, since CPU times swing from minute to minute
                for name, taken in samples.items():
                    taken.append(suites[suite](name, url))
                    print(suite, name, taken[-1], f"load {os.getloadavg()[0]:.1f}", file=sys.stderr)
            for name, taken in samples.items():
                rows[name] |= {column: summary(column, [row[column] for row in taken]) for column in taken[0]}
    print_table(rows)
    print()
    print_ratios(rows)


if __name__ == "__main__":
    main()
