"""The vendors' own SDKs, as oracles: how they read a reply, and whether a request fits their types."""

import json
from collections.abc import Iterator, Mapping
from functools import cache

import anthropic
import openai
import pydantic
from google import genai
from openai.lib.streaming.chat import ChatCompletionStreamState

HELLO = [{"role": "user", "content": "Hello"}]


class NoReply(Exception):
    """The SDK gives an object with nothing in it."""


ERRORS = (openai.APIError, anthropic.APIError, genai.errors.APIError, NoReply)


def reader(api, origin):
    """A function of `stream` that gives (text, [(id, name, arguments)], (input, output, cached, reasoning))."""
    if api == "gemini":
        client, read = genai.Client(api_key="key", http_options={"base_url": origin}), _gemini
    elif api == "anthropic":
        client, read = anthropic.Anthropic(api_key="key", base_url=origin, max_retries=0), _anthropic
    else:
        client = openai.OpenAI(api_key="key", base_url=origin, max_retries=0)
        read = _chat if api == "chat" else _responses
    return lambda stream: read(client, stream)


def _number(holder, name):
    return getattr(holder, name, None) or 0


def _text(content):
    """The SDK hands on Mistral's lists of parts as they came."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""


def _chat(client, stream):
    answer = client.chat.completions.create(model="m", messages=HELLO, stream=stream)
    if stream:
        state, usage = ChatCompletionStreamState(), None
        for chunk in answer:
            for choice in chunk.choices:  # its accumulator fails on other servers' additions
                choice.delta.content = _text(choice.delta.content)
                choice.delta.model_extra.clear()
            usage, chunk.object = chunk.usage or usage, "chat.completion.chunk"
            state.handle_chunk(chunk)
        answer = state.current_completion_snapshot
    else:
        usage = answer.usage
    if not answer.choices:
        raise NoReply
    message = answer.choices[0].message
    functions = [(call.id, call.function) for call in message.tool_calls or ()]
    functions = [(id, f if isinstance(f, dict) else f.model_dump()) for id, f in functions]
    calls = [(id, f["name"], json.loads(f.get("arguments") or "{}")) for id, f in functions]
    cached = _number(usage.prompt_tokens_details, "cached_tokens") or _number(usage, "num_cached_tokens")
    reasoning = _number(usage.completion_tokens_details, "reasoning_tokens")
    text = _text(message.content) or message.refusal or ""
    return text, calls, (usage.prompt_tokens, usage.completion_tokens, cached, reasoning)


def _responses(client, stream):
    answer = client.responses.create(model="m", input="Hello", stream=stream)
    if stream:
        answer = list(answer)[-1].response
    if answer.status == "queued" or any(getattr(item, "execution", "") == "client" for item in answer.output[-1:]):
        return "error"  # the SDK leaves it to its caller to see that this is no answer
    items = [item for item in answer.output if item.type == "function_call"]
    calls = [(item.call_id, item.name, json.loads(item.arguments or "{}")) for item in items]
    usage = answer.usage
    cached = _number(getattr(usage, "input_tokens_details", None), "cached_tokens")
    reasoning = _number(getattr(usage, "output_tokens_details", None), "reasoning_tokens")
    return (
        answer.output_text,
        calls,
        (_number(usage, "input_tokens"), _number(usage, "output_tokens"), cached, reasoning),
    )


def _anthropic(client, stream):
    if stream:
        with client.beta.messages.stream(model="m", messages=HELLO, max_tokens=9) as events:
            answer = events.get_final_message()
    else:
        answer = client.messages.create(model="m", messages=HELLO, max_tokens=9)
    text = "".join(block.text for block in answer.content if block.type == "text")
    calls = [(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"]
    usage = answer.usage
    cached, written = _number(usage, "cache_read_input_tokens"), _number(usage, "cache_creation_input_tokens")
    reasoning = _number(usage.output_tokens_details, "thinking_tokens")
    return text, calls, (usage.input_tokens + cached + written, usage.output_tokens, cached, reasoning)


def _gemini(client, stream):
    ask = client.models.generate_content_stream if stream else client.models.generate_content
    answer = ask(model="m", contents="Hello")
    chunks = list(answer) if stream else [answer]
    calls = [(call.id or "", call.name, call.args or {}) for chunk in chunks for call in chunk.function_calls or ()]
    usage = chunks[-1].usage_metadata
    thoughts = _number(usage, "thoughts_token_count")
    read = _number(usage, "prompt_token_count") + _number(usage, "tool_use_prompt_token_count")
    written = _number(usage, "candidates_token_count") + thoughts
    counts = (read, written, _number(usage, "cached_content_token_count"), thoughts)
    return "".join(chunk.text or "" for chunk in chunks), calls, counts


class _GeminiRequest(pydantic.BaseModel, extra="forbid"):
    contents: list[genai.types.Content]
    systemInstruction: genai.types.Content | None = None
    tools: list[genai.types.Tool] | None = None
    generationConfig: genai.types.GenerationConfig | None = None


@cache
def _adapter(api, stream):
    module, name = {
        "chat": (openai.types.chat.completion_create_params, "CompletionCreateParams"),
        "responses": (openai.types.responses.response_create_params, "ResponseCreateParams"),
        "anthropic": (anthropic.types.message_create_params, "MessageCreateParams"),
    }[api]
    return pydantic.TypeAdapter(getattr(module, name + ("Streaming" if stream else "NonStreaming")))


def _drained(value):
    """pydantic checks an `Iterable` only while it is read."""
    if isinstance(value, Mapping):
        return {key: _drained(inner) for key, inner in value.items()}
    return [_drained(item) for item in value] if isinstance(value, list | Iterator) else value


def check_request(api, body):
    """Raises if a field has the wrong type, is missing, or is unknown to the SDK."""
    if api == "gemini":
        _GeminiRequest.model_validate_json(json.dumps(body))
    else:
        if api == "chat":  # other servers' addition, which goes back only to a server that sent it
            turns = [{k: v for k, v in turn.items() if k != "reasoning_content"} for turn in body["messages"]]
            body = body | {"messages": turns}
        known = _drained(_adapter(api, bool(body.get("stream"))).validate_python(body))
        assert known == body
