"""OpenAI Chat Completions, and the many servers that speak it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from patternry.core.types.messages import Message, ToolCall
from patternry.core.types.model import Finish, Reply, Request, ToolSpec
from patternry.core.types.usage import Usage
from patternry.models.blocks import images_after_results, pdf_for_openai
from patternry.models.failures import Failure
from patternry.models.hosted import HostedModel, Json, given, raw
from patternry.models.prices import itemised, terms_in
from patternry.models.replies import broke_off, count, label, text_of, tool_call
from patternry.models.schemas import openai_format, tool_schema, wire_name
from patternry.models.vendors import Access

_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("", "stop", "tool_calls", "function_call", "tool_call", "tool_use"), "stop"),
    **dict.fromkeys(("eos", "eos_token", "end", "end_turn", "stop_sequence", "complete"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_tokens"), "length"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "sensitive"), "refusal"),
}
"""OpenAI's, and those of compatible servers. Some give none."""
_RETURNED = ("reasoning_content", "reasoning_details", "extra_content")
_MOST_LOOKS = 20  # at whether one call's arguments are complete, so that reading a stream stays linear


@dataclass(frozen=True)
class ChatModel(HostedModel):
    """A model behind Chat Completions: OpenAI, Azure, OpenRouter, Ollama, vLLM, llama.cpp and others."""

    api = "chat"
    providers = ("openai", "azure", "openrouter", "ollama")
    _binds_reasoning = False  # DeepSeek refuses a tool turn without its reasoning, whatever came before

    def _route(self, access: Access, stream: bool) -> str:
        version = os.environ.get("OPENAI_API_VERSION")
        if self.provider == "azure" and version and "/openai/" not in access.url:
            deployment = f"{access.url.removesuffix('/openai')}/openai/deployments/{quote(self.name, safe='')}"
            return f"{deployment}/chat/completions?api-version={quote(version)}"
        return f"{openai_root(self.provider, access)}/chat/completions"

    def _auth(self, access: Access) -> dict[str, str]:
        return openai_auth(self.provider, access)

    def _body(self, request: Request, stream: bool) -> Json:
        body: Json = {"model": self.name, "messages": self._messages(request)}
        at_openai = self.provider == "openai" and self._link.access.is_vendor
        if request.tools:
            body["tools"] = self._tools(request)
        if request.schema:
            body["response_format"] = self._response_format(request.schema)
        if request.max_tokens:  # Ollama ignores the newer name, and OpenAI's reasoning models refuse the older
            is_newer = at_openai or self.provider == "azure"
            body["max_completion_tokens" if is_newer else "max_tokens"] = request.max_tokens
        if self.temperature is not None:
            body["temperature"] = self.temperature
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        if at_openai:
            body["prompt_cache_key"] = request.messages[0].digest
        elif self.provider == "openrouter" and self.name.startswith("anthropic/") and request._goes_on:
            body["cache_control"] = {"type": "ephemeral"}
        return body

    @property
    def _usually_reads_pdf(self) -> bool:
        """Most compatible servers do not, and some pass over the part without a word."""
        return self.provider == "openrouter" or (self.provider == "openai" and self._link.access.is_vendor)

    def _messages(self, request: Request) -> list[Any]:
        forms = super()._messages(request)
        for place, message in images_after_results(request.messages):
            forms.insert(place, self._encode_message(message, None))
        return forms

    def _response_format(self, schema: Json) -> Json:
        return {"type": "json_schema", "json_schema": openai_format(schema, as_is=not self.native_tools)}

    def _encode_message(self, message: Message, kept: Any) -> msgspec.Raw:
        form: Json = {"role": message.role, "content": message.text}
        if message.role == "tool":
            form["tool_call_id"] = message.call_id
        elif (message.images or message.files) and message.role == "user":
            media = [{"type": "file", "file": pdf_for_openai(file)} for file in message.files]
            media += [{"type": "image_url", "image_url": {"url": image.url}} for image in message.images]
            form["content"] = [*media, {"type": "text", "text": message.text}] if message.text else media
        if message.calls:
            form["content"], form["tool_calls"] = message.text or None, list(map(_call_form, message.calls))
        if kept:
            form |= kept
            for call, signature in zip(form.get("tool_calls", ()), form.pop("calls", ()), strict=False):
                call |= given(extra_content=signature)
        return raw(form)

    def _encode_tool(self, tool: ToolSpec) -> Json:
        described = {"name": wire_name(tool.name), "description": tool.description}
        return {"type": "function", "function": described | {"parameters": tool_schema(tool.parameters)}}

    def _assembler(self) -> _Chunks:
        return _Chunks()

    def _read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        _raise_if_failed(choice)
        reason, usage = text_of(choice.get("finish_reason")), self._usage(body.get("usage") or {})
        usage = usage and itemised(usage, terms_in(body))
        if (finish := _FINISHES.get(reason.lower())) is None:
            raise broke_off(self.name, reason, usage)
        message, calls, signatures = choice["message"], [], []
        for entry in message.get("tool_calls") or ():
            function = entry.get("function") or entry["custom"]
            calls.append(tool_call(function.get("name"), function.get("arguments"), entry.get("id")))
            signatures.append(entry.get("extra_content"))
        if not calls and (old := message.get("function_call")) and old.get("name"):
            calls.append(tool_call(old["name"], old.get("arguments"), ""))
        has_more = any(signatures) or any(map(message.get, _RETURNED))
        opaque = self._keep(_to_return(message, signatures, has_calls=bool(calls))) if has_more else None
        refusal = text_of(message.get("refusal"))
        text = _text(message.get("content")) or refusal
        return Reply(
            message=Message(role="assistant", text=text, calls=tuple(calls), opaque=opaque),
            finish="refusal" if refusal else finish,
            usage=usage,
            model=label(body.get("model")),
        )

    def _usage(self, counts: Json) -> Usage | None:
        prompt, completion = count(counts.get("prompt_tokens")), count(counts.get("completion_tokens"))
        read, written = counts.get("prompt_tokens_details") or {}, counts.get("completion_tokens_details") or {}
        usage = Usage(
            input_tokens=prompt,
            output_tokens=completion,
            cached_tokens=count(read.get("cached_tokens") or counts.get("num_cached_tokens")),
            cache_write_tokens=count(read.get("cache_write_tokens")),
            reasoning_tokens=count(written.get("reasoning_tokens")),
            usd=billed_cost(self, counts) if "cost" in counts else 0.0,
        )
        # Some servers count reasoning only in the total, and bill it as output.
        unlisted = count(counts.get("total_tokens")) - prompt - completion
        if unlisted > 0 and not usage.usd and (price := self.pricing()):
            return replace(usage, usd=price.cost(replace(usage, output_tokens=usage.output_tokens + unlisted)))
        return usage if prompt or completion else None


def openai_root(provider: str, access: Access) -> str:
    if provider == "azure" and "/openai/" not in access.url:
        return f"{access.url.removesuffix('/openai')}/openai/v1"
    return f"{access.url.removesuffix('/v1')}/v1" if provider == "ollama" else access.url


def openai_auth(provider: str, access: Access) -> dict[str, str]:
    headers = {"authorization": f"Bearer {access.key}"} if access.key else {}
    if provider == "azure" and access.key and access.key_source != "AZURE_OPENAI_AD_TOKEN":
        return {"api-key": access.key}
    if provider == "openai" and access.is_vendor:
        for header, variable in {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}.items():
            if value := os.environ.get(variable, "").strip():
                headers[header] = quote(value)
    return headers


def billed_cost(model: HostedModel, counts: Json) -> float:
    """OpenRouter says what it charged. With the user's own upstream key, that is only its fee."""
    cost = counts.get("cost")
    is_whole = model.provider == "openrouter" and model.price is None and not counts.get("is_byok")
    return float(cost) if is_whole and isinstance(cost, int | float) and cost > 0 else 0.0


def _call_form(call: ToolCall) -> Json:
    function = {"name": wire_name(call.name), "arguments": msgspec.json.encode(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function}


def _to_return(message: Json, signatures: list[Any], *, has_calls: bool) -> Json:
    """The reasoning and signatures that the server wants back with this message."""
    kept = {name: message[name] for name in _RETURNED if message.get(name)}
    if not has_calls:
        kept.pop("reasoning_content", None)  # wanted back on tool turns, and by some servers on no others
    return kept | {"calls": signatures} if any(signatures) else kept


def _text(content: Any) -> str:
    if isinstance(content, list):  # Mistral sends its thinking as parts
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return text_of(content)


def _raise_if_failed(choice: Json) -> None:
    if choice.get("error") or choice.get("finish_reason") == "error":
        raise Failure(choice.get("error") or "the reply ended in an error")


class _Chunks:
    def __init__(self) -> None:
        self._texts: dict[str, list[str]] = {"content": [], "refusal": [], "reasoning_content": []}
        self._calls: list[Json] = []
        self._by_index: dict[int, Json] = {}
        self._by_id: dict[str | None, Json] = {}
        self._details: list[list[Json]] = []
        self._extra: Json | None = None
        self._finish: str | None = None
        self._usage: Json | None = None
        self._about: Json = {}

    def add(self, event: Json) -> str:
        self._usage = event.get("usage") or (event.get("x_groq") or {}).get("usage") or self._usage
        self._about |= {name: event[name] for name in ("model", "service_tier") if event.get(name)}
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                _raise_if_failed(choice)
                self._finish = choice.get("finish_reason") or self._finish
                return self._add_delta(choice.get("delta") or {})
        return ""

    def _add_delta(self, delta: Json) -> str:
        piece = ""
        for name, value in delta.items():
            if not value:
                continue
            if name in self._texts:
                self._texts[name].append(text := _text(value))
                piece = text if name == "content" else piece
            elif name == "tool_calls":
                for fragment in value:
                    self._add_call(fragment)
            elif name == "function_call" and any(value.values()) and not delta.get("tool_calls"):
                self._add_call({"function": value})
            elif name == "reasoning_details":
                for detail in value:
                    self._add_detail(detail)
            elif name == "extra_content":
                self._extra = value
        return piece

    def _add_call(self, fragment: Json) -> None:
        """Servers leave out `index` or `id`, or give every call index 0."""
        index, call_id, function = fragment.get("index"), fragment.get("id"), fragment.get("function") or {}
        if index is None:
            call = self._by_id.get(call_id) or (self._calls[-1] if self._calls else None)
        else:
            call = self._by_index.get(index)
        arguments = function.get("arguments")
        if call is None or _starts_another(call, call_id, function):
            call = {"id": None, "name": "", "pieces": [], "looks": 0}
            self._calls.append(call)
        if index is not None:
            self._by_index[index] = call
        if call_id:
            self._by_id[call_id] = call
        call["id"], call["name"] = call["id"] or call_id, call["name"] or function.get("name")
        call["extra_content"] = fragment.get("extra_content") or call.get("extra_content")
        if arguments:
            call["pieces"].append(arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode())

    def _add_detail(self, detail: Json) -> None:
        last = self._details[-1][-1] if self._details else {}
        same_block = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if same_block and "data" not in detail and not last.get("signature") and self._details:
            self._details[-1].append(detail)
        else:
            self._details.append([detail])

    def body(self, saw_done: bool) -> Json | None:
        if not (saw_done or self._finish):
            return None
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        message["tool_calls"] = [
            call | {"function": {"name": call["name"], "arguments": "".join(call["pieces"])}} for call in self._calls
        ]
        message |= {"reasoning_details": list(map(_joined, self._details)), "extra_content": self._extra}
        return self._about | {"choices": [{"message": message, "finish_reason": self._finish}], "usage": self._usage}


def _starts_another(call: Json, call_id: str | None, function: Json) -> bool:
    if call_id and call["id"] and call_id != call["id"]:
        return True
    if not (function.get("name") and call["name"]):
        return False
    if function["name"] != call["name"]:
        return True
    # The same tool again, with no new id: another call only if the first one's arguments are complete.
    if not (call["pieces"] and call["pieces"][-1].rstrip().endswith("}")):
        return False
    arguments = function.get("arguments")
    if not (isinstance(arguments, dict) or str(arguments).lstrip().startswith("{")):
        return False
    call["looks"] += 1
    if call["looks"] > _MOST_LOOKS:
        return False
    try:
        msgspec.json.decode("".join(call["pieces"]))
    except msgspec.DecodeError:
        return False
    return True


def _joined(fragments: list[Json]) -> Json:
    whole: Json = {}
    for fragment in fragments:
        whole |= {name: value for name, value in fragment.items() if value or name not in whole}
    for name in whole.keys() & {"text", "summary"}:
        whole[name] = "".join(fragment.get(name) or "" for fragment in fragments)
    return whole
