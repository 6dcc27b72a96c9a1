"""What the HTTP adapters share: their settings, and the course of one attempt."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from patternry.core.base.errors import ConfigError, require_count, unknown_name
from patternry.core.types.conversation import UNBOUND
from patternry.core.types.messages import Message, files_as_text
from patternry.core.types.model import Model, OnText, Reply, Request, ToolSpec
from patternry.core.types.usage import Price, Usage
from patternry.models import prices
from patternry.models.blocks import joined
from patternry.models.failures import Failure
from patternry.models.link import Assembler, Link, Wire
from patternry.models.replies import count
from patternry.models.schemas import unwrapped, wire_name
from patternry.models.vendors import VENDORS, Access, address, find_access, host_of

Json = dict[str, Any]

_SECRET = {"secret": True}
_STALE_REASONING = re.compile(
    r"signature|encrypted.content|thinking.{0,80}(block|modified)|type 'reasoning'|'reasoning' item"
    r"|reasoning_(content|details)",
    re.IGNORECASE,
)
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]{0,29}")
_MOST_RESENDS = 12
_NAME = attrgetter("name")


@dataclass(frozen=True)
class HostedModel(Model):
    """A model behind an HTTP API. Keys and addresses default to the `provider`'s usual variables."""

    name: str = field()
    _: KW_ONLY
    provider: str = "openai"
    base_url: str | None = field(default=None, repr=False)  # it may hold a password
    api_key: str | None = field(default=None, repr=False, metadata=_SECRET)
    api_key_env: str | None = None
    """The variable that holds the key, if it is not the provider's usual one."""
    temperature: float | None = None
    max_tokens: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Merged into each request's body."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False, metadata=_SECRET)
    price: Price | None = None
    window: int | None = None
    native_tools: bool = True
    pdf: bool | None = None
    """Whether it is sent a PDF itself, or only its text. The default follows the API and the provider."""
    fallback: Model | str | None = None
    retries: int = 4
    backoff: float = 0.5
    timeout: float = 600.0
    """The longest silence from the server, in seconds."""
    max_in_flight: int | None = None
    proxy: str | None = field(default=None, repr=False, metadata=_SECRET)

    api: ClassVar[str]
    providers: ClassVar[tuple[str, ...]]
    _binds_reasoning: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ConfigError(f"{type(self).__name__} needs the model's name.")
        if self.provider not in self.providers:
            raise ConfigError(f"{type(self).__name__}: {unknown_name('provider', str(self.provider), self.providers)}")
        for name, (kind, description) in _KINDS.items():
            if not isinstance(getattr(self, name), kind):  # the value stays out of the message: it may be a key
                raise ConfigError(f"{name} must be {description}, not {type(getattr(self, name)).__name__}.")
        for name in ("max_tokens", "window", "max_in_flight"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        require_count("retries", self.retries, at_least=0)
        for name, least in {"temperature": 0, "backoff": 0, "timeout": 0.001}.items():
            if not least <= (getattr(self, name) or 0) < 1e9:
                raise ConfigError(f"{name} must be a finite number of at least {least}, not {getattr(self, name)}.")
        if self.base_url is not None:
            host_of(self.base_url, "base_url")
        if self.api_key_env is not None and not _VARIABLE_NAME.fullmatch(self.api_key_env):
            raise ConfigError("api_key_env is the name of a variable, such as GROQ_API_KEY. A key goes in api_key.")
        for name, value in self.headers.items():
            if not (
                _HEADER_NAME.fullmatch(name) and isinstance(value, str) and value.isascii() and value.isprintable()
            ):
                raise ConfigError(f"The header {name!r} needs a plain name and one line of ASCII text.")
        _check_extra(self.extra)

    def __getstate__(self) -> Json:
        return {setting.name: getattr(self, setting.name) for setting in fields(self)}

    @abstractmethod
    def _route(self, access: Access, stream: bool) -> str:
        """The address to post to."""

    @abstractmethod
    def _auth(self, access: Access) -> dict[str, str]: ...

    @abstractmethod
    def _body(self, request: Request, stream: bool) -> Json: ...

    @abstractmethod
    def _encode_message(self, message: Message, kept: Any) -> Any:
        """The wire form of a message, given what `_keep` stored with it. It is made once, and then reused."""

    @abstractmethod
    def _encode_tool(self, tool: ToolSpec) -> Json: ...

    @abstractmethod
    def _assembler(self) -> Assembler: ...

    @abstractmethod
    def _read(self, body: Json) -> Reply: ...

    @cached_property
    def _link(self) -> Link:
        access = find_access(self.provider, self.base_url, self.api_key, self.api_key_env)
        if not access.key and not self.headers and (access.is_vendor or self.api_key_env):
            raise ConfigError(f"Set {access.key_source} to use {self.name}.")
        wire = Wire(
            name=self.name,
            api=self.api,
            urls=(self._route(access, False), self._route(access, True)),
            auth=self._auth(access),
            read=self._read,
            assembler=self._assembler,
            headers=self.headers,
            proxy=self.proxy,
            timeout=self.timeout,
            backoff=self.backoff,
            max_in_flight=self.max_in_flight,
        )
        return Link(wire, access)

    def _read_environment(self) -> bool:
        """Now, and not at the first call. False if something is missing, which that call will report."""
        try:
            _ = self._link, self._is_priced, self._listing
        except ConfigError:
            return False
        return True

    @cached_property
    def _origin(self) -> str:
        """Reasoning goes back only to the model that wrote it."""
        return f"{'' if self._binds_reasoning else UNBOUND}{self.api}:{self._link.access.host}:{self.name}"

    @property
    def reads_pdf(self) -> bool:  # type: ignore[override]
        return self._usually_reads_pdf if self.pdf is None else self.pdf

    @property
    def _usually_reads_pdf(self) -> bool:
        return self.provider != "ollama"

    def _keep(self, kept: Any) -> Json | None:
        return {self._origin: kept} if kept else None

    def _messages(self, request: Request) -> list[Any]:
        """Each message's wire form is kept on it, under `_origin`, so that a long history is encoded only once."""
        origin, messages = self._origin, request.messages
        # A list that goes on from the last one with the same opening needs only its new messages looked at.
        opening = vars(messages[0])
        earlier, forms = opening.get(self._thread_key) or ((), [])
        forms = forms.copy() if messages[1 : len(forms)] == earlier else []
        for message in messages[len(forms) :]:
            if (form := (memo := vars(message)).get(origin)) is None:
                sent = files_as_text(message, lambda _: self.reads_pdf) if message.files else message
                form = memo[origin] = self._encode_message(sent, message.opaque and message.opaque.get(origin))
            forms.append(form)
        opening[self._thread_key] = messages[1:], forms
        return forms.copy()

    @cached_property
    def _thread_key(self) -> str:
        return f"thread:{self._origin}"

    def _tools(self, request: Request) -> list[msgspec.Raw]:
        return [tool.encoded.get(self.api) or self._first_encoding(tool) for tool in request.tools]

    def _first_encoding(self, tool: ToolSpec) -> msgspec.Raw:
        form = tool.encoded[self.api] = raw(self._encode_tool(tool))
        return form

    @property
    def address(self) -> str:  # type: ignore[override]
        try:
            return self._link.access.shown
        except ConfigError:  # which the call will report
            return ""

    async def prepare(self, notify: object) -> None:
        if prices.is_priced_host(self._link.access.host) and self.price is None:
            prices.preload()

    def pricing(self) -> Price | None:
        return self.price or (self.list_price() if self._is_priced else None)

    @cached_property
    def _is_priced(self) -> bool:
        url, source = address(self.provider, self.base_url)
        return self.provider == "ollama" or (bool(url) and prices.is_priced_host(host_of(url, source)))

    def list_price(self) -> Price | None:
        if self.provider == "ollama":
            return Price(input=0, output=0)
        return self._listing.price()

    @cached_property
    def _listing(self) -> prices.Listing:
        url, vendor = address(self.provider, self.base_url)[0], VENDORS[self.provider].catalogue_id
        for_an_hour = b'"ttl":"1h"' in msgspec.json.encode(dict(self.extra))
        return prices.Listing(self.name, url, vendor, prices.terms_in(self.extra), for_an_hour)

    def _cost(self, usage: Usage, price: Price) -> float:
        if isinstance(usage, prices.Itemised) and self.price is None and price == self._listing.price():
            return self._listing.cost(usage) or price.cost(usage)
        return price.cost(usage)

    def _most_fees(self) -> float:
        """For web searches: as many as the request allows, or one where it sets no bound."""
        tools = [tool for tool in self.extra.get("tools") or () if isinstance(tool, Mapping) and _searches(tool)]
        bounds = [tool.get("max_uses") or self.extra.get("max_tool_calls") for tool in tools]
        searches = sum(count(bound) or 1 for bound in bounds)
        return searches * self._listing.search_fee() if searches and self.price is None else 0.0

    def _must_stream(self, request: Request) -> bool:
        return False

    async def complete(self, request: Request, on_text: OnText | None = None) -> Reply:
        link = self._link
        if on_text is None and self._must_stream(request):
            on_text = _ignore
        body = self._whole_body(request, on_text is not None)
        resends_left, has_reasoning = _MOST_RESENDS, True
        while True:
            served = link.pace.served
            try:
                reply = await link.exchange(body, on_text)
                break
            except Failure as failure:
                resends_left -= 1
                if failure.in_stream or failure.is_policy_stop or not resends_left:
                    raise link.explain(failure) from None
                if failure.is_throttle and self.retries and (link.pace.served > served or link.pace.is_probing):
                    continue  # the model is up and others were ahead: queueing again uses up no retry
                if has_reasoning and self._forget_reasoning(request, failure):
                    body, has_reasoning = self._whole_body(request, on_text is not None), False
                elif not link.refusals.amend(body, failure, self.name):
                    raise link.explain(failure) from None
        if warnings := link.refusals.unannounced:
            link.refusals.unannounced = []
            reply = replace(reply, warnings=tuple(warnings))
        if request.unfinished:
            reply = replace(reply, message=joined(request.unfinished, reply.message, self._origin))
        return reply if reply.finish == "paused" else self._in_our_terms(reply, request)

    def _in_our_terms(self, reply: Reply, request: Request) -> Reply:
        return _with_our_names(reply, request)

    def _whole_body(self, request: Request, stream: bool) -> Json:
        if request.max_tokens is None and self.max_tokens:
            request = replace(request, max_tokens=self.max_tokens)
        body = self._body(request, stream)
        if self.extra:
            body = _merged(body, self.extra)
        self._link.refusals.apply(body)
        return body

    def _forget_reasoning(self, request: Request, failure: Failure) -> bool:
        """A provider refuses its own reasoning once what came before it has changed. Without it the run can go on."""
        if failure.status != 400 or not _STALE_REASONING.search(failure.gist):
            return False
        stale = [message for message in request.messages if message.opaque and self._origin in message.opaque]
        vars(request.messages[0]).pop(self._thread_key, None)
        for message in stale:
            vars(message)[self._origin] = self._encode_message(message, None)
        return bool(stale)


_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("base_url", "api_key", "api_key_env", "proxy"), (str | None, "text")),
    **dict.fromkeys(("backoff", "timeout"), (int | float, "a number of seconds")),
    **dict.fromkeys(("extra", "headers"), (Mapping, "a dict")),
    "temperature": (int | float | None, "a number"),
    "native_tools": (bool, "True or False"),
    "pdf": (bool | None, "True or False"),
    "price": (Price | None, "a Price, such as Price(input=3, output=15)"),
    "fallback": (Model | str | None, 'a Model or a name such as "openai:NAME"'),
}


def _check_extra(extra: Mapping[str, Any]) -> None:
    if not extra:
        return
    try:
        names = set(msgspec.json.decode(msgspec.json.encode(dict(extra))))
    except (TypeError, ValueError) as error:
        raise ConfigError(f"extra must be plain JSON data: {error}.") from None
    names |= set(extra.get("generationConfig") or ())
    if caps := names & {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"}:
        raise ConfigError(f"Set the model's max_tokens instead of extra[{caps.pop()!r}], so that limits can lower it.")
    if ours := names & {"model", "messages", "input", "contents", "stream"}:
        raise ConfigError(f"extra cannot set {ours.pop()!r}: each request sets it.")


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    """Objects are merged and lists joined, so that `extra` can add a setting or a server-side tool."""
    merged = dict(body)
    for name, value in extra.items():
        ours = body.get(name)
        if isinstance(value, Mapping):
            value = _merged(ours if isinstance(ours, dict) else {}, value)
        elif isinstance(value, list) and isinstance(ours, list):
            value = ours + value
        merged[name] = value
    return merged


def _with_our_names(reply: Reply, request: Request) -> Reply:
    """Undo what was done to tool names and to the schema."""
    message = reply.message
    if message.calls:
        names = set(map(_NAME, request.tools))
        if not names.issuperset(map(_NAME, message.calls)):
            original = {wire_name(name): name for name in names}
            calls = tuple(replace(call, name=original.get(call.name, call.name)) for call in message.calls)
            return replace(reply, message=replace(message, calls=calls))
    elif request.schema and (text := unwrapped(reply.text, request.schema)) != reply.text:
        return replace(reply, message=Message(role="assistant", text=text))
    return reply


def _searches(tool: Mapping[str, Any]) -> bool:
    return str(tool.get("type")).startswith("web_search") or bool(tool.keys() & {"googleSearch", "google_search"})


async def _ignore(piece: str) -> None:
    pass


def raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


def given(**values: Any) -> Json:
    """Those that are set."""
    return {name: value for name, value in values.items() if value is not None}
