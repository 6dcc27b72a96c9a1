"""OpenAI Responses, used statelessly: nothing is stored at the provider, and reasoning travels with the history."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.model import Finish, ModelError, Reply, Request, ToolSpec
from patternry.core.types.usage import Usage
from patternry.models.blocks import Layout, blocks_of, pdf_for_openai
from patternry.models.chat import billed_cost, openai_auth, openai_root
from patternry.models.failures import Failure
from patternry.models.hosted import HostedModel, Json, given, raw
from patternry.models.prices import itemised, terms_in
from patternry.models.replies import broke_off, count, label, text_of, tool_call
from patternry.models.schemas import openai_format, tool_schema, wire_name
from patternry.models.vendors import Access

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_FINISHES: dict[str | None, Finish] = dict.fromkeys((None, "completed", "complete"), "stop")
_CUT_SHORT: dict[str | None, Finish] = {None: "length", "max_output_tokens": "length", "content_filter": "refusal"}
_FOR_THE_CLIENT = {"computer_call", "local_shell_call", "apply_patch_call", "custom_tool_call", "mcp_approval_request"}
_FOR_EITHER_SIDE = {"shell_call", "tool_search_call"}
"""The server has run these itself if their output follows."""


@dataclass(frozen=True)
class ResponsesModel(HostedModel):
    """A model behind the Responses API: OpenAI, Azure and compatible servers."""

    api = "responses"
    providers = ("openai", "azure", "openrouter", "ollama")

    def _route(self, access: Access, stream: bool) -> str:
        return f"{openai_root(self.provider, access)}/responses"

    def _auth(self, access: Access) -> dict[str, str]:
        return openai_auth(self.provider, access)

    def _body(self, request: Request, stream: bool) -> Json:
        at_openai = self.provider == "openai" and self._link.access.is_vendor
        form = request.schema and openai_format(request.schema, as_is=not self.native_tools)
        return given(
            model=self.name,
            input=list(chain.from_iterable(self._messages(request))),
            tools=self._tools(request) or None,
            text={"format": {"type": "json_schema", **form}} if form else None,
            max_output_tokens=request.max_tokens,
            temperature=self.temperature,
            store=False,
            stream=stream or None,
            prompt_cache_key=request.messages[0].digest if at_openai else None,
        )

    def _encode_message(self, message: Message, kept: Any) -> list[msgspec.Raw]:
        if message.role == "assistant":
            return [raw(_item(part, fields)) for part, fields in blocks_of(message, kept)]
        media = [{"type": "input_file", **pdf_for_openai(file)} for file in message.files]
        media += [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
        content = [*media, {"type": "input_text", "text": message.text}] if media else message.text
        if message.role == "tool":
            return [raw({"type": "function_call_output", "call_id": message.call_id, "output": content})]
        return [raw({"role": message.role, "content": content})]

    def _encode_tool(self, tool: ToolSpec) -> Json:
        # Left out, `strict` is on, and makes optional arguments mandatory.
        described = {"type": "function", "name": wire_name(tool.name), "description": tool.description}
        return described | {"parameters": tool_schema(tool.parameters), "strict": False}

    def _assembler(self) -> _Events:
        return _Events()

    def _read(self, body: Json) -> Reply:
        status = body.get("status")
        if body.get("error") or status in ("failed", "cancelled"):
            raise Failure(body.get("error") or f"the response was {status}")
        output, layout = body["output"], Layout()
        if usage := self._usage(body.get("usage") or {}):
            usage = itemised(usage, terms_in(body), searches=sum(map(_is_search, output)))
        reason = (body.get("incomplete_details") or {}).get("reason")
        finish = _CUT_SHORT.get(reason) if status == "incomplete" else _FINISHES.get(status)
        if finish is None:
            raise broke_off(self.name, reason or status, usage)
        kinds = {item["type"] for item in output}
        if unserved := kinds & _FOR_THE_CLIENT | {kind for kind in kinds & _FOR_EITHER_SIDE if not _ran(kind, kinds)}:
            problem = f"{self.name} made a {min(unserved)}, which Patternry cannot serve. Take that tool out of extra."
            raise ModelError(problem, status=400, billed=True, usage=usage)
        # Commentary says what the model is about to do. Beside calls it is the turn's text, but it is never an answer.
        has_answer = any(item["type"] == "message" and item.get("phase") != "commentary" for item in output)
        shows_commentary = "function_call" in kinds and not has_answer
        for item in _returnable(output):
            fields = {name: item[name] for name in ("id", "phase", "namespace") if item.get(name)}
            if item["type"] == "function_call":
                layout.add_call(tool_call(item["name"], item.get("arguments"), item.get("call_id")), fields)
            elif item["type"] == "message":
                parts = item.get("content") or ()
                text = "".join(text_of(part.get("text") or part.get("refusal")) for part in parts)
                if refused := any(part["type"] == "refusal" for part in parts):
                    finish = "refusal"
                if item.get("phase") != "commentary" or shows_commentary or refused:
                    layout.add_text(text, fields)
                else:
                    layout.add_opaque(_item(text, fields))
            else:
                layout.add_opaque({name: value for name, value in item.items() if value is not None})
        return Reply(message=layout.message(self._origin), finish=finish, usage=usage, model=label(body.get("model")))

    def _usage(self, counts: Json) -> Usage | None:
        read, written = counts.get("input_tokens_details") or {}, counts.get("output_tokens_details") or {}
        usage = Usage(
            input_tokens=count(counts.get("input_tokens")),
            output_tokens=count(counts.get("output_tokens")),
            cached_tokens=count(read.get("cached_tokens")),
            cache_write_tokens=count(read.get("cache_write_tokens")),
            reasoning_tokens=count(written.get("reasoning_tokens")),
            usd=billed_cost(self, counts),
        )
        return usage if usage.tokens else None


def _ran(call: str, kinds: set[str]) -> bool:
    return bool(kinds & {f"{call}_output", f"{call.removesuffix('_call')}_output"})


def _is_search(item: Json) -> bool:
    """Opening a page that was found costs no fee."""
    return bool(item["type"] == "web_search_call" and (item.get("action") or {}).get("type", "search") == "search")


def _returnable(output: list[Json]) -> list[Json]:
    """A reasoning item is refused without the item that followed it, and an item's id without its reasoning."""
    items = list(output)
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    reasoning = [item for item in items if item["type"] == "reasoning"]
    if reasoning and all(item.get("encrypted_content") or item.get("content") for item in reasoning):
        return items
    answers = [item for item in items if item["type"] in ("message", "function_call")]
    return [item | {"id": None} for item in answers]


def _item(part: str | ToolCall | None, fields: Json) -> Json:
    if isinstance(part, ToolCall):
        call = {"type": "function_call", "call_id": part.id, "name": wire_name(part.name)}
        return call | {"arguments": msgspec.json.encode(part.arguments).decode()} | fields
    if part is None:
        return fields
    if "id" not in fields:
        return {"type": "message", "role": "assistant", "content": part} | fields
    content = [{"type": "output_text", "text": part, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content} | fields


class _Events:
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json | None = None
        self._in_commentary = False

    def add(self, event: Json) -> str:
        kind = event.get("type")
        if kind == "response.output_item.added":
            self._in_commentary = event["item"].get("phase") == "commentary"
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in _ENDINGS:
            self._response = {"status": str(kind).removeprefix("response."), **event["response"]}
        return text_of(event["delta"]) if kind == "response.output_text.delta" and not self._in_commentary else ""

    def body(self, saw_done: bool) -> Json | None:
        if self._response is None:
            return None
        # Only a finished item's own event is sure to hold its whole reasoning, but an item that was cut off has none.
        listed = self._response.get("output") or []
        return self._response | {"output": self._items if len(self._items) >= len(listed) else listed}
