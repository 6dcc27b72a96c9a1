"""`patternry chat`."""

from __future__ import annotations

import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.output import create_output
from rich.console import Console
from rich.live import Live
from rich.text import Text

from patternry.agentfile.source import AgentSource
from patternry.cli.asking import Keyboard
from patternry.cli.budgets import BudgetOption, parse_budget
from patternry.cli.common import (
    DEFAULT_STORE,
    AgentOption,
    LimitOptions,
    ModelOption,
    StoreOption,
    ToolsOption,
    UserOption,
    describe_usage,
    exit_code,
    split_names,
)
from patternry.cli.interrupts import INTERRUPTED
from patternry.cli.live import Steps, report_open, store_option
from patternry.cli.markdown import Tail, rendered
from patternry.cli.sessions import as_before
from patternry.cli.silence import Silence
from patternry.cli.terminal import printable, say
from patternry.core.agents.sessions import Session
from patternry.core.agents.stream import Stream
from patternry.core.base.errors import ConfigError, PatternryError
from patternry.core.base.text import decoded
from patternry.core.base.threads import invoke_inline
from patternry.core.types.result import Decision, Result
from patternry.tools.mcp_client import stay_connected


@stay_connected()
def chat(
    *,
    pattern: str | None = None,
    agent: AgentOption = None,
    model: ModelOption = None,
    tools: ToolsOption = "",
    session: str | None = None,
    user: UserOption = None,
    workspace: str | None = None,
    store: StoreOption = DEFAULT_STORE,
    budget: BudgetOption = None,
    limits: LimitOptions | None = None,
) -> int:
    """Talk with an agent. Ctrl-C stops a turn, and Ctrl-D or /exit leaves. Limits apply to each turn.

    Args:
        pattern: One of `patternry patterns`. Default: react.
        session: Name the conversation, or go on with an earlier one and its agent.
        workspace: The folder that file and code tools work in.
    """
    if pattern and agent:
        raise ConfigError("Give --pattern or --agent, not both.")
    talk = Session(f"chat-{os.urandom(4).hex()}" if session is None else session, store)
    source = AgentSource(pattern=pattern, file=agent, model=model, tools=split_names(tools))
    source, workspace = as_before(talk, user, source, workspace)
    speaker, each_turn, shared = source.build(), limits.build() if limits else None, parse_budget(budget)
    screen, is_typed, code = _Screen(store), sys.stdin.isatty(), 0
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # winds the turn up on the way out

    say(f"{speaker.label} · session {talk.id} · Ctrl-C stops a turn, Ctrl-D leaves", "dim")
    _recap(talk, store)
    for text in _typed(talk) if is_typed else _piped():
        stream = speaker.stream(
            text,
            session=talk.id,
            user=user,
            store=talk.store,
            limits=each_turn,
            budget=shared,
            workspace=workspace,
            approve=screen.keyboard.approver if is_typed else None,
            metadata=source.metadata(),
        )
        code = screen.watch(stream) or code
        workspace = workspace or (stream.result.workspace if stream.result else None)
        with suppress(KeyboardInterrupt):  # it was meant for the turn, which has just ended
            say(f"So far: {describe_usage(talk.usage())}\n", "dim")
    if talk.runs():
        words = ["patternry", "chat", "--session", talk.id, *(["--user", user] if user else []), *store_option(store)]
        say(f"Go on with: {shlex.join(words)}", "dim")
    return 0 if is_typed else code


def _recap(talk: Session, store: str) -> None:
    if turns := talk.runs():
        say(f"{len(turns):,} earlier turn{'' if len(turns) == 1 else 's'} · {describe_usage(talk.usage())}", "dim")
    for turn in turns:
        report_open(turn.run_id, turn.pending, store)


def _typed(talk: Session) -> Iterator[str]:
    """The history comes from the session. A file of its own would keep what was redacted or deleted."""
    history = InMemoryHistory([message.text for message in talk.messages() if message.role == "user"])
    editor: PromptSession[str] = PromptSession("> ", history=history, output=create_output(sys.stderr))
    while True:
        try:
            text = editor.prompt().strip()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if text in ("/exit", "/quit"):
            return
        if text:
            yield text


def _piped() -> Iterator[str]:
    return filter(None, (decoded(line, "replace").strip() for line in sys.stdin.buffer))


class _Screen:
    """Steps scroll by, and below them the answer is redrawn as it grows."""

    def __init__(self, store: str) -> None:
        self.store, self.console, self.answer = store, Console(stderr=True, highlight=False), Tail()
        self._drawing, self._is_asking = ExitStack(), False
        # On the main thread, where Ctrl-C ends the reading. Another would stay behind and take the next message.
        self.keyboard = Keyboard(partial(invoke_inline, self._without_drawing))

    def _start_drawing(self) -> None:
        """A `Live` that is started again erases as many lines as it last drew, so each time has its own."""
        self._drawing.enter_context(Live(self.answer, console=self.console, transient=True, refresh_per_second=8))

    def watch(self, stream: Stream) -> int:
        """Show a turn to its end, whatever ends it, and return the exit code that a run would have."""
        silence = Silence(self._offer_to_retry)
        try:
            with self._drawing, silence, stream:
                self._start_drawing()
                self._follow(stream, silence)
        except KeyboardInterrupt:
            self._print(self.answer.text)
            say("Stopped.", "yellow")
            return INTERRUPTED
        except PatternryError as error:
            say(f"Error: {error}", "red")
            return 2 if isinstance(error, ConfigError) else 1
        finally:
            self.answer.text = ""
        assert stream.result
        return self._report(stream.result)

    def _offer_to_retry(self, silence: str) -> None:
        if not self._is_asking:
            advice = "To try again, press Ctrl-C and send the message again."
            self.console.print(Text(printable(f"{silence} {advice}"), "yellow"), soft_wrap=True)

    def _follow(self, stream: Stream, silence: Silence) -> None:
        steps, pieces = Steps(), dict[str, str]()
        for event in stream:
            silence.hear(event)
            if event.kind in ("text", "retract"):
                grown = pieces.get(event.step, "") + event.text if event.kind == "text" else ""
                self.answer.text = pieces[event.step] = grown
            elif event.kind == "agent_start" and not event.step:  # a message sent meanwhile may start another turn
                pieces.clear()
            elif (event.kind != "model_end" or event.data.get("calls")) and (line := steps.line(event)):
                self.console.print(Text(printable(line[0]), line[1]), soft_wrap=True)

    def _report(self, result: Result) -> int:
        if result.status != "waiting":
            self._print(result.text)
            if result.reason:
                say(result.reason, "yellow")
        report_open(result.run_id, result.pending, self.store)
        return self._report(result.follow_up) if result.follow_up else exit_code(result)

    def _print(self, text: str) -> None:
        if text and sys.stdout.isatty():
            Console().print(rendered(text))
        elif text:
            print(printable(text), flush=True)

    def _without_drawing(self, ask: Callable[[], Decision | None]) -> Decision | None:
        self._drawing.close()
        self._is_asking = True
        try:
            decision = ask()
        finally:
            self._is_asking = False
        self._start_drawing()
        return decision
