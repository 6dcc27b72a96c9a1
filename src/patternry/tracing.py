"""A run's events as OpenTelemetry spans, named by the GenAI semantic conventions."""

from __future__ import annotations

import asyncio
import json
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from patternry.core.base.imports import load
from patternry.core.base.json_data import as_text
from patternry.core.journal.recording import ancestors
from patternry.core.journal.writer import Journal
from patternry.core.types.events import Event, Listener
from patternry.core.types.messages import Message
from patternry.core.types.model import ModelError
from patternry.core.types.usage import Usage

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OPERATIONS = {"agent_start": "invoke_agent", "model_start": "chat", "tool_start": "execute_tool"}
_PROVIDERS = {"gemini": "gcp.gemini", "azure": "azure.ai.openai"}
_FINISH_REASONS = {"refusal": "content_filter"}
_PORTS = {"http": 80, "https": 443}
_ERRORS = {"agent_end": "agent_failed", "model_end": "model_error", "tool_end": "tool_error"}


def span_listener(journal: Journal) -> Listener | None:
    """None until the application has set a tracer provider."""
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    return _Spans(provider.get_tracer("patternry", load("patternry:__version__")), journal).hear


@dataclass(kw_only=True)
class _Open:
    """A step that has begun. One from the journal gets its span only if something live happens in it."""

    start: Event
    parent: _Open | None
    began: int = field(default_factory=time.time_ns)
    span: Span | None = None
    task: asyncio.Task[Any] | None = None
    token: Any = None


class _Spans:
    def __init__(self, tracer: trace.Tracer, journal: Journal) -> None:
        self._tracer, self._journal = tracer, journal
        self._open: dict[str, _Open] = {}
        self._captures = os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")

    def hear(self, event: Event) -> None:
        if event.kind in _OPERATIONS and event.step not in self._open:
            self._begin(event)
        elif event.kind in _ERRORS and (step := self._open.get(event.step)):
            if step.start.kind == event.kind.replace("_end", "_start"):
                self._end(step, event)
        elif event.kind in ("waiting", "warning") and (step := self._open.get(event.step) or self._above(event)):
            pending = event.data.get("pending")
            details = {"patternry.step": event.step}
            details |= {"patternry.request.id": pending.id} if pending else {}
            details |= {"message": event.text} if self._captures and event.text else {}
            self._span_of(step).add_event(f"patternry.{event.kind}", details)

    def _above(self, event: Event) -> _Open | None:
        return next((self._open[key] for key in ancestors(event.step) if key in self._open), None)

    def _begin(self, event: Event) -> None:
        step = self._open[event.step] = _Open(start=event, parent=self._above(event))
        if event.replayed and step.parent:
            return
        span = self._span_of(step)
        if self._captures and event.kind == "model_start":
            span.set_attribute("gen_ai.input.messages", json.dumps([*map(_message, self._journal.latest_thread)]))
        # As the current span, it becomes the parent of those that a tool or an HTTP client makes.
        step.task, step.token = asyncio.current_task(), context.attach(trace.set_span_in_context(span))

    def _span_of(self, step: _Open) -> Span:
        if step.span is None:
            subject, attributes = self._opening(step.start)
            operation = _OPERATIONS[step.start.kind]
            common = {"gen_ai.operation.name": operation, "gen_ai.agent.name": step.start.agent}
            common |= {"patternry.run.id": step.start.run_id, "patternry.step": step.start.step}
            step.span = self._tracer.start_span(
                f"{operation} {subject}",
                context=trace.set_span_in_context(self._span_of(step.parent)) if step.parent else None,
                kind=SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
                attributes=_given(common | attributes),
                start_time=step.began,
            )
        return step.span

    def _opening(self, event: Event) -> tuple[str, dict[str, Any]]:
        data, captures = event.data, self._captures
        if event.kind == "model_start":
            names = {"gen_ai.request.model": data["model"], "gen_ai.provider.name": _provider(data) or "custom"}
            return data["model"], names | _server(data) | {"patternry.role": data["role"]}
        if event.kind == "tool_start":
            return data["tool"], {
                "gen_ai.tool.name": data["tool"],
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": data["call_id"] or None,
                "gen_ai.tool.call.arguments": as_text(data["arguments"]) if captures else None,
            }
        task = json.dumps([_message(Message(role="user", text=event.text))]) if captures else None
        return event.agent, {"patternry.pattern": data["pattern"], "gen_ai.input.messages": task}

    def _end(self, step: _Open, event: Event) -> None:
        if event.kind == "agent_end":
            self._cut_off_below(step)
        if step.span or not event.replayed:
            span = self._span_of(step)
            span.set_attributes(_given(self._closing(event)))
            if _is_failure(event.data):
                span.set_attribute("error.type", _error_type(event))
                why = event.data.get("error") or event.data.get("reason") or event.text
                span.set_status(StatusCode.ERROR, why if self._captures else None)  # errors quote prompts too
        self._close(step)

    def _closing(self, event: Event) -> dict[str, Any]:
        data, captures = event.data, self._captures
        if event.kind == "tool_end":
            return {"gen_ai.tool.call.result": event.text if captures else None}
        if "error" in data:
            return {"patternry.status": "limit"} if _is_limit(data) else {"gen_ai.response.finish_reasons": ["error"]}
        calls = tuple(data.get("calls", ()))
        finish = _finish_reason(data)
        said = _message(Message(role="assistant", text=event.text, calls=calls)) | {"finish_reason": finish}
        output = {"gen_ai.output.messages": json.dumps([said]) if captures else None}
        if event.kind == "agent_end":  # its tokens are on its calls' spans, where a sum counts them once
            return output | {"patternry.status": data["status"]}
        answerer = {"gen_ai.response.model": data["response_model"]} | _server(data)
        return output | answerer | _usage(data["usage"]) | {"gen_ai.response.finish_reasons": [finish]}

    def _cut_off_below(self, agent: _Open) -> None:
        """A step that is cancelled, or that unwinds with a pause, tells of no end."""
        prefix = f"{agent.start.step}." if agent.start.step else ""
        for step in [step for key, step in self._open.items() if key.startswith(prefix) and step is not agent][::-1]:
            if step.span:
                step.span.set_attribute("patternry.status", "unfinished")
                if step.start.kind == "model_start":
                    step.span.set_attribute("gen_ai.response.finish_reasons", ["error"])
            self._close(step)

    def _close(self, step: _Open) -> None:
        del self._open[step.start.step]
        if step.token and step.task is asyncio.current_task():
            context.detach(step.token)
        if step.span:
            step.span.end()


def _is_limit(data: Mapping[str, Any]) -> bool:
    return str(data.get("error")).startswith("The limit ")


def _is_failure(data: Mapping[str, Any]) -> bool:
    return bool(data.get("is_error")) or data.get("status") == "failed" or ("error" in data and not _is_limit(data))


def _error_type(event: Event) -> str:
    """The provider's HTTP status, else the exception's class. A step tells of its end while it handles that."""
    error = sys.exception()
    if error is None or str(error) != event.data.get("error", event.data.get("reason")):
        return _ERRORS[event.kind]
    return str(error.status) if isinstance(error, ModelError) and error.status else type(error).__qualname__


def _finish_reason(data: Mapping[str, Any]) -> str:
    finish: str = "error" if data.get("status") == "failed" else data.get("finish", "stop")
    return "tool_call" if finish == "stop" and data.get("calls") else _FINISH_REASONS.get(finish, finish)


def _server(data: Mapping[str, Any]) -> dict[str, Any]:
    url = urlsplit(data.get("address", ""))
    return {"server.address": url.hostname, "server.port": url.port or _PORTS.get(url.scheme)}


def _given(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _provider(data: Mapping[str, Any]) -> str | None:
    name = data.get("provider")
    return _PROVIDERS.get(name, name) if name else None


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        "patternry.usage.usd": usage.usd or None,
    }


def _message(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message.call_id, "response": message.text}],
        }
    parts: list[dict[str, Any]] = [{"type": "text", "content": message.text}] if message.text else []
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls]
    return {"role": message.role, "parts": parts}
