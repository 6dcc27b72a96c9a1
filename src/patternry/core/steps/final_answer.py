"""How an agent's answer comes about: in its declared type, or by a last call that was held back for it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from patternry.core.base.errors import ReplyError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import clean
from patternry.core.parsing.leaks import find_leak
from patternry.core.parsing.schemas import read_value
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import current_scope
from patternry.core.steps.ask import ask
from patternry.core.steps.hooked import halting
from patternry.core.types.messages import Message, Task, assistant
from patternry.core.types.model import ModelError
from patternry.core.types.signals import LimitReached, Stop


async def settle_answer(frame: Frame, answer: object) -> None:
    """Make `answer` the draft, restated if it is not of the agent's `output` type."""
    frame.draft = text = "" if answer is None else as_text(answer)
    if not frame.is_built_in and not frame.retraces_first_edition() and find_leak(text, frame.signatures):
        frame.draft = ""
        raise ReplyError("The answer is a tool call that the model wrote as text, and it never ran.")
    frame.draft = await restate(frame, text)


async def restate(frame: Frame, text: str, task: str | None = None) -> str:
    """`text` in the agent's `output` type. A task that no model has seen may hold what none should, and stays out."""
    if (kind := frame.agent.output) is None:
        return text
    scope = current_scope()
    was_restated = frame.journal.past.inherited_steps.get(scope.key, 0) > scope.taken
    try:
        read_value(text, kind, first_edition=was_restated or ended_first_edition(frame, text))
    except ValueError as problem:
        if frame.retraces_first_edition() or (task is None and frame.is_task_shown):
            task = frame.task.text
        repair = Task(frame.prompt("output_repair", task=task or "(not shown)", answer=text, problem=str(problem)))
        return (await ask(frame, frame.conversation(repair), output=kind, quiet=True)).text
    return text


def check_answer(frame: Frame, text: str) -> None:
    """Let the run's tools hold its answer against what they returned. A replay comes to the same verdict."""
    seen = [*frame.task.messages]
    for call, result in frame.run.evidence:
        seen += [Message(role="assistant", calls=(call,)), result]
    with halting():
        for check in frame.run.answer_checks:
            if warning := check(text, seen):
                frame.warn(warning)


def ended_first_edition(frame: Frame, text: str) -> bool:
    """Whether the first release ended this agent with `text`. The run went on with the value that it read then."""
    ending = frame.journal.past.inherited_ending(frame.key)
    return ending is not None and ending["answer"] == assistant(text).digest


class Closing:
    __slots__ = ("_answer", "_frame")

    def __init__(self, frame: Frame, answer: Callable[[], Awaitable[str]]) -> None:
        self._frame, self._answer = frame, answer

    async def __aenter__(self) -> None:
        _count_closer(self._frame, 1)

    async def __aexit__(self, _kind: object, ending: BaseException | None, _traceback: object) -> None:
        _count_closer(self._frame, -1)
        if isinstance(ending, LimitReached):
            await _close(self._frame, self._answer, ending.depth)
        elif isinstance(ending, Stop) and ending.status == "limit" and ending.text is None:
            await _close(self._frame, self._answer, self._frame.budget.depth)


def _count_closer(frame: Frame, change: int) -> None:
    frame.budget.own_closers += change
    for budget in frame.budget.chain:
        budget.closers += change


def _has_outer_closer(frame: Frame, depth: int) -> bool:
    """The outermost agent under the limit knows the most, so the one held-back call is its own."""
    above = frame.parent
    while above and above.budget.depth >= depth:
        if above.budget.own_closers:
            return True
        above = above.parent
    return False


def _pass_up(frame: Frame, text: str, depth: int) -> None:
    """An agent above that has no draft should end with this answer, not with what its last child happened to hold."""
    above = frame.parent
    while above and above.budget.depth >= depth and above.quiet == frame.quiet and above.draft is None:
        above.offer(text, closing=True)
        above = above.parent


async def _close(frame: Frame, answer: Callable[[], Awaitable[str]], depth: int) -> None:
    if _has_outer_closer(frame, depth):
        return
    scope = current_scope()
    before, scope.closing = scope.closing, depth
    try:
        if (text := await answer()).strip():
            frame.draft = clean(text)
            _pass_up(frame, text, depth)
    except LimitReached as limit:
        if limit.depth < depth:
            await _close(frame, answer, limit.depth)
            raise
    except (ModelError, ReplyError) as error:
        if error.fatal:
            raise
        frame.warn(f"There is no closing answer. {error}")
    finally:
        scope.closing = before
