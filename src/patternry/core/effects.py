"""`ctx.step`: any other effect, run once and recalled afterwards."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from patternry.core.errors import ConfigError, StepError
from patternry.core.plain import clean, fingerprint, plain
from patternry.core.scope import SCOPE, current_scope
from patternry.core.threads import invoke

if TYPE_CHECKING:
    from patternry.core.context import Context


async def perform(ctx: Context, name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    journal, what = ctx._run.journal, f"step {name!r}"
    key, request = current_scope().next_key(), fingerprint("step", name, args)
    if record := journal.recall(key, request, what):
        if record.kind == "failure":
            failure = StepError(record.data["error"])
            vars(failure)["_retry_from"] = record.seq
            raise failure
        return plain(record.data["value"])  # a copy: the caller may change it

    ctx._budget.check_time()
    journal.go_live(key, what)
    await journal.sync()  # whatever led to this effect must survive a crash during it
    data = {"digest": request, "name": name, "agent": ctx.agent.label}
    started = journal.clock.now()
    token = SCOPE.set(None)
    try:
        value = await invoke(function, *args)
    except ConfigError:
        raise
    except Exception as error:
        failure = StepError(clean(f"{name} failed with {type(error).__name__}: {error}"))
        journal.blame(failure)
        journal.write("failure", key, data | {"error": str(failure)})
        await journal.sync()
        raise failure from error
    finally:
        SCOPE.reset(token)
    try:
        value = plain(value, strict=True)
    except TypeError as error:
        raise ConfigError(f"What {name} returned cannot be journaled: {error}.") from None
    journal.write("step", key, data | {"value": value, "seconds": round(journal.clock.now() - started, 4)})
    await journal.sync()
    return plain(value)
