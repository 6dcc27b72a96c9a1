"""`ctx.step`: any other effect, run once and recalled afterwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from patternry.core.base.errors import ConfigError, StepError
from patternry.core.base.json_data import fingerprint, plain
from patternry.core.base.text import clean
from patternry.core.base.threads import invoke
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.scope import SCOPE, current_scope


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
