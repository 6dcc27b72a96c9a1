"""`ctx.step`: any other effect, run once and recalled afterwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from patternry.core.base.errors import ConfigError, StepError, ToolError
from patternry.core.base.json_data import fingerprint, plain
from patternry.core.base.text import clean
from patternry.core.base.threads import invoke
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, current_scope
from patternry.core.steps.admission import Admission
from patternry.core.steps.approval import ask_person
from patternry.core.steps.approval_rule import needs_approval, quarantine_reason
from patternry.core.types.messages import ToolCall
from patternry.core.types.signals import Stop
from patternry.core.types.tool import Tool


async def perform_effect(frame: Frame, name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    journal, what = frame.journal, f"step {name!r}"
    key, request = current_scope().next_key(), fingerprint("step", name, args)
    if record := journal.recall(key, request, what):
        if record.kind == "failure":
            failure = StepError(record.data["error"])
            vars(failure)["_retry_from"] = record.seq
            raise failure
        return plain(record.data["value"])  # a copy: the caller may change it

    frame.budget.check_time()
    journal.go_live(key, what)
    await journal.sync()  # whatever led to this effect must survive a crash during it
    data = {"digest": request, "name": name, "agent": frame.label}
    started = journal.clock.now()
    token = SCOPE.set(None)
    try:
        value = await invoke(function, *args)
    except ConfigError:
        raise
    except Exception as error:
        failure = StepError(frame.hooks.scrub(clean(f"{name} failed with {type(error).__name__}: {error}")))
        journal.blame(failure)
        journal.write("failure", key, data | {"error": str(failure)})
        await journal.sync()
        raise failure from error
    finally:
        SCOPE.reset(token)
    try:
        value = frame.hooks.scrub(plain(value, strict=True))
    except TypeError as error:
        raise ConfigError(f"What {name} returned cannot be journaled: {error}.") from None
    journal.write("step", key, data | {"value": value, "seconds": round(journal.clock.now() - started, 4)})
    await journal.sync()
    return plain(value)


async def admit_as_step(frame: Frame, tool: Tool, text: str) -> None:
    """A tool that a pattern uses as a plain worker keeps its `approval`, and its marks for `Quarantine`."""
    call = ToolCall(name=tool.name, arguments=dict.fromkeys([*tool.parameters.get("properties", ())][:1], text))
    if record := frame.journal.past.steps.get(current_scope().coming_key):
        must_ask, reason = record.kind == "question", record.data.get("pending", {}).get("reason", "")
    else:
        reason = await quarantine_reason(frame, tool, call)
        try:
            context = Admission(frame, current_scope().coming_key, "", call, None).context()
            must_ask = await needs_approval(frame, tool, call.arguments, context) or bool(reason)
        except ToolError as denial:
            raise Stop("failed", str(denial), None) from None
    if must_ask and await ask_person(frame, tool=tool.name, arguments=call.arguments, reason=reason) is not True:
        raise Stop("failed", f"A person denied {tool.name}, so it did not run.", None)
    if tool.untrusted:
        frame.run.pin("untrusted", tool.name, lambda: {"untrusted": [tool.name]})
        frame.run.distrust([tool.name])
