"""Shared CLI for the runners. Import it FIRST: it turns telemetry off.

    python run_X.py URL {startup,steps,concurrent,once} [--model steps-10] [--n 7] [--cap 1000]

A runner supplies `async build(url, model, cap)`, returning `async run() -> final text`.
Where `streamed(model)`, it consumes the framework's stream of events with token deltas on.
cap=None means the framework's default step limit. Prints one JSON line.
CPU is time.process_time(): user + system, all threads. A "step" is one model call.
"""

import argparse
import asyncio
import collections
import json
import os
import re
import socket
import time

os.environ.update(
    AGNO_TELEMETRY="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    DO_NOT_TRACK="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    LOGFIRE_SEND_TO_LOGFIRE="false",
    OTEL_SDK_DISABLED="true",
    AUTOGEN_DISABLE_RUNTIME_TRACING="true",
    OPENAI_API_KEY="mock",
)
SYSTEM, PROMPT = "You add numbers.", "Add the numbers."
result = {}  # runners may add fields
cleanup = []  # async callables, awaited at the end
_getaddrinfo = socket.getaddrinfo


def _loopback_only(host, *args, **kwargs):
    if host not in ("127.0.0.1", b"127.0.0.1"):
        result.setdefault("blocked_hosts", []).append(str(host))
        raise socket.gaierror(f"harness refuses to resolve {host!r}")
    return _getaddrinfo(host, *args, **kwargs)


socket.getaddrinfo = _loopback_only


def streamed(model):
    return model.endswith("-streamed")


def add_sync(a, b):
    if a < 0:
        raise RuntimeError("boom")
    return a + b


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return add_sync(a, b)


def peak_rss_mb():
    with open("/proc/self/status") as status:
        return round(int(re.search(r"VmHWM:\s+(\d+)", status.read())[1]) / 1024)


async def measure(build, args):
    steps = int(args.model.split("-")[1])
    run = await build(args.url, args.model, args.cap or None)
    result["import_build_cpu_ms"] = round(time.process_time() * 1e3)  # since process start

    async def checked():
        answer = await run()
        assert answer == f"done {steps}", f"wrong answer: {answer!r}"

    if args.mode == "once":
        start = time.perf_counter()
        try:
            result["answer"] = repr(await run())[:300]
        except Exception as error:
            result["raised"] = f"{type(error).__module__}.{type(error).__name__}: {error}"[:300]
            result["error_attrs"] = sorted(k for k, v in vars(error).items() if v is not None)
        result["wall_s"] = round(time.perf_counter() - start, 2)
        return

    await checked()  # the cold run pays for lazy imports; for the other modes it is the warm-up
    result["first_answer_at"] = time.time()
    result["first_run_done_cpu_ms"] = round(time.process_time() * 1e3)
    if args.mode == "steps":
        samples = []
        for _ in range(args.n):
            start = time.process_time()
            await checked()
            samples.append((time.process_time() - start) * 1e3 / (steps + 1))
        samples.sort()
        result.update(
            cpu_ms_per_step=round(samples[len(samples) // 2], 3), min=round(samples[0], 3), max=round(samples[-1], 3)
        )
    elif args.mode == "concurrent":
        cpu, wall = time.process_time(), time.perf_counter()
        outcomes = await asyncio.gather(*(checked() for _ in range(args.n)), return_exceptions=True)
        errors = collections.Counter(f"{type(e).__name__}: {e}"[:80] for e in outcomes if e is not None)
        result.update(
            cpu_s=round(time.process_time() - cpu, 2),
            wall_s=round(time.perf_counter() - wall, 2),
            failures=errors.total(),
            errors=errors,
        )
    result["peak_rss_mb"] = peak_rss_mb()


def main(build):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("mode", choices=["startup", "steps", "concurrent", "once"])
    parser.add_argument("--model", default="steps-10")
    parser.add_argument("--n", type=int, default=7, help="repeats, or concurrent runs")
    parser.add_argument("--cap", type=int, default=1000, help="step limit; 0 = framework default")

    async def go(args):
        try:
            await measure(build, args)
        finally:
            for close in cleanup:
                await close()
        print("\n" + json.dumps(result), flush=True)  # a framework may have left a line open

    asyncio.run(go(parser.parse_args()))
