"""Runs every pattern against a provider that fails one request in ten, and looks for wrong answers, hangs and leaks.

    python benchmarks/faults.py [--runs 10000] [--seed 0] [--rate 0.1] [--json]

Runs take turns over the patterns' test cases, the four APIs, and plain and streamed replies, all over real sockets.
Models keep their default number of retries, with shorter waits. Linux only: leaks are counted in /proc.
"""

import argparse
import asyncio
import email.utils
import gc
import itertools
import json
import logging
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from msgspec.structs import replace

from patternry import Limits, MemoryStore, PatternryError, areplay
from patternry.core.types.agent_spec import RUNTIME_PROMPTS
from patternry.patterns import BUILT_IN
from patternry.testing import HttpReply, ScriptedModel
from patternry.testing.provider_server import LoopbackServer
from patternry.testing.scripted import as_reply
from tests.models.vendors import APIS, MODELS, OVERLOADED, Say, body, events, events_of, unfinished_events
from tests.patterns.harness import PRICE, Case

TARGET = 0.995
AT_ONCE = 16
TIMEOUT = 5.0  # seconds of silence after which a model gives a request up
HANG = 240.0  # seconds after which a run counts as hung
WAIT = 0.01
CURRENT = ContextVar("current")


class Turn:
    """One request: the reply that it is due, and the ways to spoil it."""

    def __init__(self, api, say, chance, rate):
        self.api, self.say, self.streamed = api, say, False
        self._chance, self._rate = random.Random(chance.random()), rate

    def draw_fault(self):
        return self._chance.choice(list(FAULTS)) if self._chance.random() < self._rate else None

    def send(self, say):
        return HttpReply.events(events(self.api, say)) if self.streamed else HttpReply(body(self.api, say))

    def start_of_stream(self, *ending, drop=False):
        unfinished = unfinished_events(self.api, self.say)
        return HttpReply.events([*unfinished[: self._chance.randint(0, len(unfinished))], *ending], drop=drop)

    def broken(self, *, drop):
        whole = json.dumps(body(self.api, self.say))
        return self.start_of_stream(drop=drop) if self.streamed else HttpReply(whole[: len(whole) // 2], drop=drop)

    def overloaded(self):
        error = OVERLOADED[self.api]
        return self.start_of_stream(error) if self.streamed else HttpReply(error)

    def misfire(self):
        reason = {"gemini": "MALFORMED_FUNCTION_CALL", "anthropic": "schema_enforcement_failed"}.get(self.api)
        if reason:
            return self.send(Say(self.say.text, self.say.calls, finish=reason))
        if self.api == "chat":
            return HttpReply.error(400, "Failed to call a function.", code="tool_use_failed")
        failed = {"status": "failed", "output": [], "error": {"code": "server_error", "message": "Sorry"}}
        return (
            HttpReply.events([{"type": "response.failed", "response": failed}]) if self.streamed else HttpReply(failed)
        )

    def odd_ending(self):
        reasons = {"chat": ["abort", "insufficient_system_resource"], "responses": ["reasoning_deadline_exceeded"]}
        reason = self._chance.choice(reasons.get(self.api, ["OTHER"]))
        return self.send(Say(self.say.text[: len(self.say.text) // 2], finish=reason))

    def pause(self):
        """Before the first word, so that the continuation is due the whole reply. Two of the APIs never pause."""
        if self.api not in ("anthropic", "gemini"):
            return self.send(self.say)
        whole = body(self.api, Say(thinks=True, finish="pause_turn" if self.api == "anthropic" else "CONTINUATION"))
        for candidate in whole.get("candidates", ()):
            candidate["continuationToken"] = "b253YXJk"
        return HttpReply.events(events_of(self.api, whole)) if self.streamed else HttpReply(whole)

    def hang_up(self, after=0.0):
        time.sleep(after)
        raise ConnectionAbortedError


def limited(headers=None, **fields):
    return HttpReply({"error": {"message": "You exceeded your current quota.", **fields}}, 429, headers or {})


FAULTS = {
    **{str(status): lambda _, status=status: HttpReply.error(status) for status in (408, 409, 500, 503, 504, 529)},
    "429": lambda _: limited(code="rate_limit_exceeded"),
    "429, retry-after": lambda _: limited({"retry-after": str(WAIT)}),
    "429, retry-after-ms": lambda _: limited({"retry-after-ms": "10", "retry-after": "600"}),
    "429, a date": lambda _: limited({"retry-after": email.utils.formatdate(usegmt=True)}),
    "429, retryDelay": lambda _: limited(status="RESOURCE_EXHAUSTED", details=[{"retryDelay": f"{WAIT}s"}]),
    "x-should-retry": lambda _: HttpReply({"error": {"message": "Try again."}}, 400, {"x-should-retry": "true"}),
    "a gateway's 502 page": lambda _: HttpReply("<html><h1>Bad Gateway</h1></html>", 502),
    "a 200 that is no JSON": lambda _: HttpReply("<html>Back soon</html>"),
    "an error inside a 200": Turn.overloaded,
    "dropped in mid-reply": lambda turn: turn.broken(drop=True),
    "ended in mid-reply": lambda turn: turn.broken(drop=False),
    "closed with no reply": Turn.hang_up,
    "silence": lambda turn: turn.hang_up(TIMEOUT + 1),
    "an empty reply": lambda turn: turn.send(Say()),
    "only reasoning": lambda turn: turn.send(Say(thinks=True)),
    "an unknown ending": Turn.odd_ending,
    "a pause": Turn.pause,
    "a malformed call": Turn.misfire,
}


def due_reply(case, request):
    """What the case's model says. Told to go on after a broken stream, it leaves out the lines that it had written."""
    written = 0
    if request.messages[-1].text == RUNTIME_PROMPTS["continue_lines"]:
        written, request = request.messages[-2].text.count("\n") + 1, replace(request, messages=request.messages[:-2])
    reply = as_reply(case.respond(request))
    text = "\n".join([line for line in reply.text.split("\n") if line.strip()][written:]) if written else reply.text
    calls = [(f"call_{len(request.messages)}_{place}", c.name, c.arguments) for place, c in enumerate(reply.calls)]
    return Say(text, calls, reply.finish)


class Provider(LoopbackServer):
    """Cases answer our own `Request`, so each reply is made before sending, and the request carries a ticket for it."""

    def __init__(self):
        self.turns, self.tickets, self.faults = {}, itertools.count(), Counter()
        super().__init__(self._respond)

    def _respond(self, received):
        self.received.clear()
        if (turn := self.turns.get(received.body["ticket"])) is None:  # its run has ended without waiting for it
            raise ConnectionAbortedError
        turn.streamed = bool(received.body.get("stream")) or "alt=sse" in received.path
        fault = turn.draw_fault()
        self.faults[fault] += 1
        return FAULTS[fault](turn) if fault else turn.send(turn.say)

    def model(self, api):
        provider = self

        class Ticketed(MODELS[api]):
            def _body(self, request, stream):
                case, chance, rate, tickets = CURRENT.get()
                tickets.append(next(provider.tickets))
                provider.turns[tickets[-1]] = Turn(api, due_reply(case, request), chance, rate)
                return super()._body(request, stream) | {"ticket": tickets[-1]}

        return Ticketed("flaky", base_url=self.origin, price=PRICE, backoff=WAIT, timeout=TIMEOUT)


async def streamed(agent, case, **options):
    pieces = []
    async for event in agent.stream(case.task, approve=case.approve, **options):
        if event.kind == "text":
            pieces.append(event)
        elif event.kind == "retract":
            pieces = [piece for piece in pieces if piece.step != event.step]
    assert "".join(piece.text for piece in pieces).endswith(event.result.text), "the stream does not end in the answer"
    return event.result


async def outcome_of(case, model, number, due, folder):
    """The kind of ending, and what to show of it."""
    with tempfile.TemporaryDirectory(dir=folder) as workspaces:
        store = MemoryStore()
        store.folder = Path(workspaces)
        options = {"store": store, "limits": Limits(usd=100) if number % 3 == 0 else None}
        agent = case.build(model=model)
        try:
            async with asyncio.timeout(HANG):
                result = await (streamed(agent, case, **options) if number % 2 else case.run(agent, **options))
                again = await areplay(case.build(model=ScriptedModel([])), result.run_id, store=store)
        except TimeoutError:
            return "hang", ""
        except Exception as error:
            return "typed error" if isinstance(error, PatternryError) and error.result else "crash", repr(error)
    if (again.status, again.text) != (result.status, result.text):
        return "replays differently", again.text
    if result.status != "done":
        return "stated status", f"{result.status}: {result.reason}"
    return ("undisturbed", "") if result.text == due else ("another answer", result.text)


def resources():
    gc.collect()
    links = []
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            links.append(os.readlink(entry))
    children = ""
    for task in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            children += (task / "children").read_text()
    sockets = sum(link.startswith("socket:") for link in links)
    counts = {"sockets": sockets, "files": len(links) - sockets, "processes": len(children.split())}
    return Counter(counts | {"tasks": len(asyncio.all_tasks()), "threads": threading.active_count()})


async def leaks_since(before):
    """Closing takes a moment, so it waits for the counts to come down."""
    deadline = time.monotonic() + 4 * TIMEOUT
    while (leaks := resources() - before) and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    return dict(leaks)


async def measure(runs, seed, rate, folder):
    cases = [Case(pattern) for pattern in BUILT_IN]
    calm = MemoryStore()
    calm.folder = Path(folder)
    due = {case: (await case.run(store=calm)).text for case in cases}
    numbers, outcomes, details = iter(range(runs)), Counter(), []

    async def work(provider, models, numbers, rate, outcomes):
        for number in numbers:
            turn, place = divmod(number, len(cases))
            case, api, tickets = cases[place], APIS[(turn // 2 + place) % len(APIS)], []
            CURRENT.set((case, random.Random(f"{seed}/{number}"), rate, tickets))
            kind, detail = await outcome_of(case, models[api], turn, due[case], folder)
            outcomes[kind] += 1
            if kind != "undisturbed":
                details.append(f"run {number}, {case.pattern} on {api}: {kind}: {detail[:300]}")
            for ticket in tickets:
                provider.turns.pop(ticket, None)

    with Provider() as provider:  # starts the threads that stay for the life of the process
        await work(provider, {api: provider.model(api) for api in APIS}, range(1), 0, Counter())
    del provider
    await asyncio.sleep(0.5)
    before = resources()
    with Provider() as provider:
        models = {api: provider.model(api) for api in APIS}
        await asyncio.gather(*(work(provider, models, numbers, rate, outcomes) for _ in range(AT_ONCE)))
        stray_tasks = len(asyncio.all_tasks()) - before["tasks"]  # counted at once: none may outlive its run
    faults, requests = provider.faults, provider.faults.total()
    del faults[None], provider, models
    leaks = await leaks_since(before) | ({"tasks": stray_tasks} if stray_tasks else {})
    report = {"patterns": len(cases), "runs": runs, "requests": requests, "faults": dict(faults)}
    return report | {"outcomes": dict(outcomes), "leaks": leaks, "details": details}


def holds(report):
    outcomes = report["outcomes"]
    all_stated = outcomes.keys() <= {"undisturbed", "stated status", "typed error"}
    return all_stated and outcomes.get("undisturbed", 0) >= TARGET * report["runs"] and not report["leaks"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, default=0.1, help="the share of requests that fail")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    logging.getLogger("patternry").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        report = asyncio.run(measure(options.runs, options.seed, options.rate, folder))
    if options.json:
        print(json.dumps(report, indent=2))
    else:
        faults = report["faults"]
        print(f"{report['runs']:,} runs of {report['patterns']} patterns made {report['requests']:,} requests.")
        print(f"{sum(faults.values()):,} of them failed, in {len(faults)} ways.")
        for kind, count in Counter(report["outcomes"]).most_common():
            print(f"{count:>7,}  {count / report['runs']:>7.2%}  {kind}")
        print(f"Leaked: {report['leaks'] or 'nothing'}", *report["details"], sep="\n")
    return 0 if holds(report) else 1


if __name__ == "__main__":
    sys.exit(main())
