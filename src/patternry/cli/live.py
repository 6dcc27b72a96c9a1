"""A run as it happens: steps on standard error, the answer on standard output."""

from __future__ import annotations

import shlex
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from patternry.cli.asking import Keyboard, describe_pending
from patternry.cli.common import DEFAULT_STORE, describe_usage, exit_code, print_json
from patternry.cli.silence import Silence
from patternry.cli.terminal import one_line, printable, say
from patternry.core.agents.stream import Stream
from patternry.core.base.errors import PatternryError, StoreError
from patternry.core.base.threads import invoke
from patternry.core.types.events import Event
from patternry.core.types.result import Approver, Decision, Pending, Result

_screen = threading.RLock()
"""Held while a person is asked, so that other branches' steps do not scroll the question away."""


def terminal_approver() -> Approver | None:
    """Asks the person at the keyboard, if there is one."""
    return Keyboard(partial(invoke, _between_steps)).approver if sys.stdin.isatty() else None


def _between_steps(ask: Callable[[], Decision | None]) -> Decision | None:
    time.sleep(0.05)  # lets the steps that led here be printed first
    with _screen:
        _clear_status()
        return ask()


def _clear_status() -> None:
    if sys.stderr.isatty():
        sys.stderr.write("\r\x1b[K")


class Steps:
    """Gives each finished step a line, indented by the depth of its agent."""

    def __init__(self) -> None:
        self.width = shutil.get_terminal_size((120, 24)).columns
        self._depths: dict[str, int] = {}

    def line(self, event: Event) -> tuple[str, str] | None:
        """The text and its style."""
        if event.kind == "agent_start":
            self._depths[event.step] = self._depth(event.step) + 1 if event.step else 0
        if event.replayed or not (described := self._describe(event)):
            return None
        text, style = described
        indent = "  " * (self._depth(event.step) if event.step else 0)
        return text if style == "yellow" else indent + one_line(text, self.width - len(indent) - 1), style

    def _depth(self, step: str) -> int:
        while (step := step.rpartition(".")[0]) and step not in self._depths:
            pass
        return self._depths.get(step, 0)

    def _describe(self, event: Event) -> tuple[str, str] | None:
        data = event.data
        match event.kind:
            case "agent_start" if event.step:
                return f"▸ {event.agent}: {event.text}", "bold"
            case "agent_end" if event.step and data["status"] != "done":
                return f"▪ {event.agent}: {data['status']}. {data['reason']}", ""
            case "model_end":
                return (f"· {event.text}", "dim") if event.text else None
            case "tool_start":
                arguments = ", ".join(f"{name}={value!r}" for name, value in data["arguments"].items())
                return f"→ {data['tool']}({arguments})", "cyan"
            case "tool_end":
                return f"← {event.text}", "red" if data["is_error"] else "green"
            case "notice" | "warning":
                return event.text, "yellow"
            case "turn":
                return f"{data['speaker']}: {event.text}", ""
            case "message":
                return f"> {event.text}", "bold"
            case "speak":
                return f"{event.agent}: {event.text}", "yellow"
        return None


class _View:
    """The steps and, on a terminal, a last line with the text that is streaming in."""

    def __init__(self, store: str) -> None:
        self.run_id, self.silence, self._store = "", Silence(self._offer_to_retry), store
        self._steps = Steps()
        self._streaming: dict[str, str] = {}

    def show(self, event: Event) -> None:
        self.run_id = event.run_id
        self.silence.hear(event)
        if event.kind == "model_end":
            self._streaming.pop(event.step, None)
        with _screen:
            if line := self._steps.line(event):
                _clear_status()
                say(*line)
            elif event.kind in ("model_start", "text", "aside", "retract") and not event.replayed:
                self._show_status(event)

    def _offer_to_retry(self, silence: str) -> None:
        if _screen.acquire(timeout=0.1):  # else a person is being asked, and events wait unheard
            try:
                _clear_status()
                command = _command("resume", self.run_id, self._store)
                say(f"{silence} To try again, press Ctrl-C and run: {command}", "yellow")
            finally:
                _screen.release()

    def _show_status(self, event: Event) -> None:
        so_far = "" if event.kind == "retract" else self._streaming.get(event.step, "") + event.text
        self._streaming[event.step] = tail = so_far[-(self._steps.width // 2) :]
        if sys.stderr.isatty():
            _clear_status()
            say(one_line(f"{event.agent} … {tail}", self._steps.width - 1), "dim", end="")


def watch(stream: Stream, *, as_json: bool = False, store: str = DEFAULT_STORE) -> int:
    """Show a run to its end, print its answer, and return the exit code."""
    view, started = _View(store), time.monotonic()
    try:
        with _sigterm_as_ctrl_c(), view.silence, stream:
            for event in stream:
                view.show(event)
    except KeyboardInterrupt:
        if view.run_id:
            say(f"\nStopped. Go on with: {_command('resume', view.run_id, store)}")
        raise
    except PatternryError as error:
        _clear_status()
        if error.result and as_json:
            print_json(error.result.to_dict())
        if error.result and error.result.usage.model_calls and not isinstance(error, StoreError):
            say(f"The work so far is kept: {_command('resume', error.result.run_id, store)}", "dim")
        raise
    assert stream.result
    _clear_status()
    return report(stream.result, as_json=as_json, store=store, seconds=time.monotonic() - started)


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """So that a run which `timeout` or a container stops also ends its child processes and records its status."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def report(result: Result, *, as_json: bool = False, store: str = DEFAULT_STORE, seconds: float | None = None) -> int:
    """Print the answer, what it cost and what to do next, and return the exit code."""
    if as_json:
        print_json(result.to_dict())
    elif result.text and result.status != "waiting":
        print(printable(result.text), flush=True)
    took = "" if seconds is None else f" · {seconds:.1f} s"
    say(f"{result.status} · {describe_usage(result.usage)}{took} · run {result.run_id}", "dim")
    if result.workspace:
        say(f"Files are in {result.workspace}", "dim")
    if result.reason and result.status != "waiting":
        say(result.reason, "yellow")
    report_open(result.run_id, result.pending, store)
    if result.follow_up and not as_json:  # the JSON holds it
        return report(result.follow_up, store=store)
    for text in () if result.follow_up else result.unread:
        say(f"Not read: {text}", "yellow")
    return exit_code(result.follow_up or result)


def report_open(run_id: str, requests: Sequence[Pending], store: str) -> None:
    for pending in requests:
        say(describe_pending(pending, with_id=True), "yellow")
    if requests:
        say(f"Go on with: {_command('approve' if requests[0].question is None else 'resume', run_id, store)}")


def store_option(store: str) -> list[str]:
    return [] if store == DEFAULT_STORE else ["--store", "ADDRESS" if "://" in store else store]  # may hold a password


def _command(verb: str, run_id: str, store: str) -> str:
    return shlex.join(["patternry", verb, run_id, *store_option(store)])
