"""The event that closes an AG-UI stream. Only a run that is `done` is a success."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from patternry.core.base.errors import ConfigError
from patternry.core.journal.trace import Trace
from patternry.core.types.result import Pending
from patternry.web.agui.request import Approval
from patternry.web.guards import Refusal

_CUT_OFF = "This call was cut off once, and may have taken effect. Approving runs it again."


def ending(traces: Sequence[Trace], names: Mapping[str, str]) -> dict[str, Any]:
    """`traces` are the runs that the request followed, and `names` the client's own for the thread and the run."""
    unfinished = [trace.result for trace in traces if trace.result.status not in ("done", "waiting", "cancelled")]
    result = next(iter(unfinished), traces[-1].result)
    about = {"metadata": {"patternry": {"run_id": result.run_id, "status": result.status, "reason": result.reason}}}
    if unfinished:
        return {"type": "RUN_ERROR", "message": result.reason or result.status, "code": result.status, **about}
    finished = {"type": "RUN_FINISHED", **names, **about}
    if interrupts := [_interrupt(trace, request) for trace in traces for request in trace.result.pending]:
        return finished | {"outcome": {"type": "interrupt", "interrupts": interrupts}}
    if result.status == "cancelled":
        return finished | {"outcome": {"type": "cancelled"}}
    return finished | {"outcome": {"type": "success"}} | ({} if result.output is None else {"result": result.output})


def refusal(error: Exception) -> dict[str, Any]:
    is_wrong = isinstance(error, ConfigError) or (isinstance(error, Refusal) and "retry-after" not in error.headers)
    return {"type": "RUN_ERROR", "message": str(error), "code": "refused" if is_wrong else "unavailable"}


def _interrupt(trace: Trace, request: Pending) -> dict[str, Any]:
    named: dict[str, Any] = {"id": f"{trace.run_id}:{request.id}", "metadata": {"patternry": request}}
    if request.question is not None:
        return named | {"reason": "input_required", "message": request.question, "responseSchema": {"type": "string"}}
    words = [f"{request.agent} wants to call {request.tool}.", request.reason, _CUT_OFF if request.interrupted else ""]
    named |= {"message": " ".join(filter(None, words)), "responseSchema": Approval.model_json_schema()}
    if trace.steps[request.step].kind == "tool":
        return named | {"reason": "tool_call", "toolCallId": f"{trace.run_id}:{request.step}"}
    return named | {"reason": "confirmation"}
