"""Gemini's generateContent."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace

from patternry.core.types.messages import Document, Image, Message, ToolCall
from patternry.core.types.model import Finish, Reply, Request, ToolSpec
from patternry.core.types.usage import Usage
from patternry.models.blocks import Layout, blocks_of, images_after_results, inline_image, turns
from patternry.models.hosted import HostedModel, Json, given, raw
from patternry.models.prices import itemised, terms_in
from patternry.models.replies import broke_off, count, label, text_of, tool_call
from patternry.models.schemas import narrowed, tool_schema, wire_name
from patternry.models.vendors import Access

_UNSIGNED = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="  # "skip_thought_signature_validator", for others' calls
_KEYWORDS = frozenset(("format", "prefixItems", "minItems", "maxItems", "minimum", "maximum"))
_REFUSALS = re.compile("SAFETY|RECITATION|PROHIBITED|BLOCKLIST|SPII|LANGUAGE|ESCALATION|PUP_|MODEL_ARMOR")
_FINISHES: dict[str, Finish] = {"": "stop", "STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_TOKEN = "continuationToken"
_IMAGE_TYPES = {"png": "image/png", "gif": "image/gif", "webp": "image/webp"}


@dataclass(frozen=True, kw_only=True)
class GeminiModel(HostedModel):
    """A model behind the Gemini API."""

    provider: str = "gemini"

    api = "gemini"
    providers = ("gemini",)

    def _route(self, access: Access, stream: bool) -> str:
        root = access.url
        if not re.search(r"/v\d\w*$", root):
            version = os.environ.get("GOOGLE_GENAI_API_VERSION") or "v1"
            root += "/v1beta" if version == "beta" else f"/{quote(version, safe='')}"
        model = quote(self.name.removeprefix("models/"), safe="")
        return f"{root}/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def _auth(self, access: Access) -> dict[str, str]:
        return {"x-goog-api-key": access.key} if access.key else {}

    def _body(self, request: Request, stream: bool) -> Json:
        system, contents = turns(self._messages(request), "parts", {})
        config = given(maxOutputTokens=request.max_tokens, temperature=self.temperature)
        if request.schema:
            config |= {
                "responseMimeType": "application/json",
                "responseJsonSchema": narrowed(request.schema, _KEYWORDS),
            }
        return given(
            systemInstruction={"parts": system} if system else None,
            contents=contents,
            tools=[{"functionDeclarations": self._tools(request)}] if request.tools else None,
            generationConfig=config or None,
            continuationToken=(request.unfinished.opaque or {}).get(_TOKEN) if request.unfinished else None,
        )

    def _messages(self, request: Request) -> list[Any]:
        """Only the newer models take an image inside a function's response. All take one after it."""
        forms = super()._messages(request)
        for place, message in images_after_results(request.messages):
            forms.insert(place, self._encode_message(message, None))
        return forms

    def _encode_message(self, message: Message, kept: Any) -> tuple[str, list[msgspec.Raw]]:
        if message.role == "assistant":
            parts = [_part(part, fields) for part, fields in blocks_of(message, kept)]
            if first_call := next((part for part in parts if "functionCall" in part), None):
                first_call.setdefault("thoughtSignature", _UNSIGNED)
            return "model", [raw(part) for part in parts if part != {"text": ""}]
        if message.role == "tool":
            response = {"error" if message.is_error else "output": message.text}
            result = {"id": message.call_id, "name": wire_name(message.name or "tool"), "response": response}
            return "user", [raw({"functionResponse": result})]
        text = [{"text": message.text}] if message.text.strip() else []
        pdfs = [part for file in message.files for part in _pdf(file)]
        return message.role, [raw(part) for part in (*pdfs, *map(_image, message.images), *text)]

    def _encode_tool(self, tool: ToolSpec) -> Json:
        schema = tool_schema(tool.parameters)
        return {"name": wire_name(tool.name), "description": tool.description, "parametersJsonSchema": schema}

    def _assembler(self) -> _Chunks:
        return _Chunks()

    def _read(self, body: Json) -> Reply:
        usage = _usage(body.get("usageMetadata") or {})
        if blocked := (body.get("promptFeedback") or {}).get("blockReason"):
            message = Message(role="assistant", text=f"the prompt was blocked ({blocked}).")
            return Reply(message=message, finish="refusal", usage=usage)
        candidate = body["candidates"][0]
        searches = len((candidate.get("groundingMetadata") or {}).get("webSearchQueries") or ())
        usage = usage and itemised(usage, terms_in(body["usageMetadata"]), searches=searches)
        reason = text_of(candidate.get("finishReason"))
        finish: Finish | None = "refusal" if _REFUSALS.search(reason) else _FINISHES.get(reason.upper())
        if finish is None:
            raise broke_off(self.name, reason, usage)
        layout = Layout()
        for part in (candidate.get("content") or {}).get("parts") or ():
            signature = given(thoughtSignature=part.get("thoughtSignature"))
            if call := part.get("functionCall"):
                layout.add_call(tool_call(call["name"], call.get("args"), call.get("id")), signature)
            elif "text" in part and not part.get("thought"):
                layout.add_text(text_of(part["text"]), signature)
            elif part:
                layout.add_opaque(part)
        message = layout.message(self._origin)
        if reason in ("", "CONTINUATION") and (token := text_of(candidate.get(_TOKEN))):
            finish, message = "paused", replace(message, opaque=(message.opaque or {}) | {_TOKEN: token})
        return Reply(message=message, finish=finish, usage=usage, model=label(body.get("modelVersion")))


def _usage(counts: Json) -> Usage | None:
    thoughts = count(counts.get("thoughtsTokenCount"))
    usage = Usage(
        input_tokens=count(counts.get("promptTokenCount")) + count(counts.get("toolUsePromptTokenCount")),
        output_tokens=count(counts.get("candidatesTokenCount")) + thoughts,
        cached_tokens=count(counts.get("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )
    return usage if usage.tokens else None


def _part(part: str | ToolCall | None, fields: Json) -> Json:
    if isinstance(part, ToolCall):
        return {"functionCall": {"id": part.id, "name": wire_name(part.name), "args": part.arguments}} | fields
    return fields if part is None else {"text": part} | fields


def _pdf(file: Document) -> list[Json]:
    return [{"text": f"The file {file.name!r}:"}, {"inlineData": {"mimeType": "application/pdf", "data": file.pdf}}]


def _image(image: Image) -> Json:
    if inline := inline_image(image):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    kind = _IMAGE_TYPES.get(urlsplit(image.url).path.rpartition(".")[2].lower(), "image/jpeg")
    return {"fileData": {"mimeType": kind, "fileUri": image.url}}


class _Chunks:
    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._reason: str | None = None
        self._rest: Json = {}
        self._candidate: Json = {}

    def add(self, event: Json) -> str:
        self._rest |= {
            name: event[name] for name in ("usageMetadata", "promptFeedback", "modelVersion") if event.get(name)
        }
        candidate = (event.get("candidates") or [{}])[0]
        self._reason = candidate.get("finishReason") or self._reason
        self._candidate |= {name: candidate[name] for name in (_TOKEN, "groundingMetadata") if candidate.get(name)}
        parts = (candidate.get("content") or {}).get("parts") or []
        self._parts += parts
        return "".join(text_of(part.get("text")) for part in parts if not part.get("thought"))

    def body(self, saw_done: bool) -> Json | None:
        if not (self._reason or self._rest.get("promptFeedback", {}).get("blockReason")):
            return None
        parts: list[Json] = []
        for is_plain, run in groupby(self._parts, lambda part: part.keys() == {"text"}):  # a signed part stays apart
            group = list(run)
            parts += [{"text": "".join(part["text"] for part in group)}] if is_plain else group
        candidate = self._candidate | {"content": {"parts": parts}, "finishReason": self._reason}
        return self._rest | {"candidates": [candidate]}
