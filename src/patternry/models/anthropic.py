"""Anthropic Messages."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from patternry.core.base.json_data import digest
from patternry.core.types.messages import Document, Image, Message, ToolCall
from patternry.core.types.model import ContextOverflow, Finish, ModelError, Reply, Request, ToolSpec
from patternry.core.types.usage import Usage
from patternry.models.blocks import Layout, blocks_of, inline_image, turns
from patternry.models.hosted import HostedModel, Json, given, raw
from patternry.models.prices import itemised, terms_in
from patternry.models.replies import broke_off, count, label, text_of, tool_call
from patternry.models.schemas import as_object, closed, narrowed, tool_schema, wire_name
from patternry.models.vendors import Access

_VERSION = "2026-10-21"
_DEFAULT_CAP = 16_000  # the API requires one; a model that allows less says so, and then gets less
_LEAST_THINKING = 1024
_CACHE = {"type": "ephemeral"}
_LARGEST_UNSTREAMED_CAP, _SLOW_MODELS_CAP = 21_333, 8192  # about ten minutes of output
_SLOW_MODELS = re.compile(r"opus-4(-[01](?!\d)|[-@]2025)|4-opus")
_FINISHES: dict[str | None, Finish] = {
    **dict.fromkeys((None, "end_turn", "stop_sequence", "tool_use"), "stop"),
    "max_tokens": "length",
    "pause_turn": "paused",
    "refusal": "refusal",
}
_SAFE_PROPERTY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SAFE_ID = re.compile(r"[A-Za-z0-9_-]+")
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


@dataclass(frozen=True, kw_only=True)
class AnthropicModel(HostedModel):
    """A model behind the Messages API: Anthropic and compatible servers."""

    provider: str = "anthropic"

    api = "anthropic"
    providers = ("anthropic",)

    def _route(self, access: Access, stream: bool) -> str:
        return f"{access.url.removesuffix('/v1')}/v1/messages"

    def _auth(self, access: Access) -> dict[str, str]:
        headers = {"anthropic-version": _VERSION}
        if access.key:
            headers["authorization"] = f"Bearer {access.key}"
        if access.key and access.key_source != "ANTHROPIC_AUTH_TOKEN":
            headers["x-api-key"] = access.key  # the only one that many gateways read
        return headers

    def _body(self, request: Request, stream: bool) -> Json:
        system, messages = turns(self._messages(request), "content", {"type": "text"})
        if paused := request.unfinished:  # it goes back as the last turn, with nothing after it
            role, blocks = self._encode_message(paused, (paused.opaque or {}).get(self._origin))
            messages += [{"role": role, "content": blocks}] if blocks else []
        if system:  # instructions are the same in every run, so their end is worth a breakpoint of its own
            system[-1] = {**system[-1], "cache_control": _CACHE}
        body = given(
            model=self.name,
            max_tokens=request.max_tokens or _DEFAULT_CAP,
            system=system or None,
            messages=messages,
            tools=self._tools(request) or None,
            temperature=self.temperature,
            stream=stream or None,
            cache_control=_CACHE if request._goes_on else None,
        )
        if not request.tools:  # a history with calls is refused unless their tools are declared
            names = dict.fromkeys(wire_name(call.name) for message in request.messages for call in message.calls)
            if names:
                body["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in names]
                body["tool_choice"] = {"type": "none"}
        if request.schema and (schema := closed(narrowed(as_object(request.schema), frozenset()), require_all=False)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def _must_stream(self, request: Request) -> bool:
        """A connection that is silent for more than ten minutes is dropped on the way."""
        largest = _SLOW_MODELS_CAP if _SLOW_MODELS.search(self.name) else _LARGEST_UNSTREAMED_CAP
        return (request.max_tokens or self.max_tokens or _DEFAULT_CAP) > largest

    def _in_our_terms(self, reply: Reply, request: Request) -> Reply:
        reply = super()._in_our_terms(reply, request)
        if not reply.calls:
            return reply
        schemas = {tool.name: tool.parameters for tool in request.tools}
        calls = tuple(_with_own_properties(call, schemas.get(call.name, {})) for call in reply.calls)
        return replace(reply, message=replace(reply.message, calls=calls))

    def _whole_body(self, request: Request, stream: bool) -> Json:
        """A thinking budget has to stay below the output cap, which a limit may have lowered."""
        body = super()._whole_body(request, stream)
        budget = body["thinking"].get("budget_tokens") if isinstance(body.get("thinking"), dict) else None
        if isinstance(budget, int) and budget >= body["max_tokens"]:
            body["thinking"]["budget_tokens"] = body["max_tokens"] // 2
            if body["max_tokens"] // 2 < _LEAST_THINKING:
                del body["thinking"]
        return body

    def _encode_message(self, message: Message, kept: Any) -> tuple[str, list[Any]]:
        text = [{"type": "text", "text": message.text}] if message.text.strip() else []
        if message.role == "system":
            return "system", text
        if message.role == "assistant":
            blocks = [_block(part, fields) for part, fields in blocks_of(message, kept)]
            return "assistant", [raw(block) for block in blocks if block]
        if message.role == "tool":
            content = [*text, *map(_image, message.images)] if message.images else message.text
            result = {"type": "tool_result", "tool_use_id": _wire_id(message.call_id), "content": content}
            return "user", [raw(result | given(is_error=message.is_error or None))]
        return "user", [raw(block) for block in (*map(_pdf, message.files), *map(_image, message.images), *text)]

    def _encode_tool(self, tool: ToolSpec) -> Json:
        schema = tool_schema(tool.parameters)
        schema["properties"] = _with_wire_keys(schema["properties"])
        if isinstance(schema.get("required"), list):
            schema["required"] = list(map(_wire_property, schema["required"]))
        return {"name": wire_name(tool.name), "description": tool.description, "input_schema": schema}

    def _assembler(self) -> _Events:
        return _Events()

    def _read(self, body: Json) -> Reply:
        reason, usage = body.get("stop_reason"), _usage(body.get("usage") or {})
        if reason == "schema_enforcement_failed":
            raise ModelError(f"{self.name} failed to keep to the schema ({reason}).", retryable=True, usage=usage)
        if reason == "model_context_window_exceeded":
            raise ContextOverflow(f"{self.name} ran out of context window in the middle of its reply.", usage=usage)
        if reason not in _FINISHES:
            raise broke_off(self.name, reason, usage)
        layout = Layout()
        for block in body["content"]:
            if block["type"] == "text":
                layout.add_text(text_of(block["text"]), {})
            elif block["type"] == "tool_use":
                layout.add_call(tool_call(block["name"], block.get("input"), block.get("id")), {})
            else:
                layout.add_opaque(block)
        return Reply(
            message=layout.message(self._origin),
            finish=_FINISHES[reason],
            usage=usage,
            model=label(body.get("model")),
        )


def _usage(counts: Json) -> Usage | None:
    cached, written = count(counts.get("cache_read_input_tokens")), count(counts.get("cache_creation_input_tokens"))
    usage = Usage(
        input_tokens=count(counts.get("input_tokens")) + cached + written,
        output_tokens=count(counts.get("output_tokens")),
        cached_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=count((counts.get("output_tokens_details") or {}).get("thinking_tokens")),
    )
    for_an_hour = count((counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))
    searches = count((counts.get("server_tool_use") or {}).get("web_search_requests"))
    return itemised(usage, terms_in(counts), hour_cache_tokens=for_an_hour, searches=searches) if usage.tokens else None


def _wire_property(name: str) -> str:
    """One name such as `$filter` would have the whole request refused."""
    return name if _SAFE_PROPERTY.fullmatch(name) else wire_name(name)


def _with_wire_keys(values: Json) -> Json:
    return {_wire_property(name): value for name, value in values.items()}


def _with_own_properties(call: ToolCall, schema: Json) -> ToolCall:
    if schema.get("properties", {}).keys() >= call.arguments.keys():
        return call
    own = {_wire_property(name): name for name in tool_schema(schema)["properties"]}
    return replace(call, arguments={own.get(name, name): value for name, value in call.arguments.items()})


def _wire_id(call_id: str) -> str:
    return call_id if _SAFE_ID.fullmatch(call_id) else f"call_{digest(call_id.encode())}"


def _block(part: str | ToolCall | None, fields: Json) -> Json | None:
    if isinstance(part, ToolCall):
        arguments = _with_wire_keys(part.arguments)
        return {"type": "tool_use", "id": _wire_id(part.id), "name": wire_name(part.name), "input": arguments}
    if part is None:
        return fields
    return {"type": "text", "text": part} if part.strip() else None


def _pdf(file: Document) -> Json:
    source = {"type": "base64", "media_type": "application/pdf", "data": file.pdf}
    return {"type": "document", "source": source, "title": file.name}


def _image(image: Image) -> Json:
    if inline := inline_image(image):
        return {"type": "image", "source": {"type": "base64", "media_type": inline[0], "data": inline[1]}}
    return {"type": "image", "source": {"type": "url", "url": image.url}}


class _Events:
    def __init__(self) -> None:
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: Json = {}
        self._reason: str | None = None
        self._model: str | None = None
        self._stopped = False

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "content_block_delta" and (name := _DELTA_FIELDS.get(event["delta"]["type"])):
            piece = text_of(event["delta"][name])
            self._pieces[event["index"], name].append(piece)
            return piece if name == "text" else ""
        if kind == "content_block_start":
            block = self._blocks[event["index"]] = event["content_block"]
            return text_of(block.get("text")) if block["type"] == "text" else ""
        if kind == "message_start":
            self._usage, self._model = event["message"].get("usage") or {}, event["message"].get("model")
        elif kind == "message_delta":  # its counts are totals so far, not additions
            self._usage |= given(**(event.get("usage") or {}))
            self._reason = event["delta"].get("stop_reason") or self._reason
        self._stopped |= kind == "message_stop"
        return ""

    def body(self, saw_done: bool) -> Json | None:
        if not (self._stopped or self._reason):
            return None
        for (index, name), pieces in self._pieces.items():
            block, whole = self._blocks[index], "".join(pieces)
            if name != "partial_json":
                block[name] = (block.get(name) or "") + whole
            elif whole:
                try:
                    block["input"] = msgspec.json.decode(whole)
                except msgspec.DecodeError:
                    block["input"] = whole  # cut off: reading it as a call says so
        return {
            "content": list(self._blocks.values()),
            "stop_reason": self._reason,
            "usage": self._usage,
            "model": self._model,
        }
