"""A provider's embeddings, in OpenAI's format, which the others also speak."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.base.threads import block_on
from patternry.core.types.model import ModelError
from patternry.models.chat import openai_auth, openai_root
from patternry.models.failures import Failure
from patternry.models.outcomes import Broken
from patternry.models.proxies import checked_proxy, usual_proxy
from patternry.models.vendors import Access, find_access

if TYPE_CHECKING:
    from patternry.models.http import Transport

PROVIDERS = ("openai", "gemini", "azure", "openrouter", "ollama")
_WAITS = (0.5, 2.0)
_LONGEST_WAIT, _SILENCE = 20.0, 60.0


class _Vector(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Reply(msgspec.Struct):
    data: list[_Vector]


class HostedEmbedder:
    unrelated = 0.0

    def __init__(self, provider: str, name: str, access: Access) -> None:
        self._provider, self._name, self._access = provider, name, access
        self.identity = f"{access.shown} {name}"

    @staticmethod
    def access(provider: str, name: str) -> Access:
        access = find_access(provider, None, None, None)
        if access.is_vendor and not access.key:
            raise ConfigError(f"Set {access.key_source} to use {name}.")
        return access

    def understands(self, text: str) -> bool:
        return True

    def embed(self, texts: Sequence[str], *, are_queries: bool = False) -> list[list[float]]:
        return block_on(self._with_retries(texts))

    async def _with_retries(self, texts: Sequence[str]) -> list[list[float]]:
        for wait in _WAITS:
            try:
                return await self._ask(texts)
            except ModelError as error:
                if not error.retryable:
                    raise
                await asyncio.sleep(min(error.retry_after or wait, _LONGEST_WAIT))
        return await self._ask(texts)

    async def _ask(self, texts: Sequence[str]) -> list[list[float]]:
        access = self._access
        try:
            response = await self._transport().post(msgspec.json.encode({"model": self._name, "input": texts}), None)
        except Broken as broken:
            raise ModelError(f"Cannot reach {access.shown}: {broken}.", retryable=broken.passing) from None
        if response.status != 200:
            failure = Failure(response.body.decode(errors="replace"), response.status, response.header)
            raise failure.as_error(self._name, access, self._without_key)
        try:
            found = sorted(msgspec.json.decode(response.body, type=_Reply).data, key=lambda vector: vector.index)
        except msgspec.DecodeError:
            found = []
        if len(found) != len(texts) or len({len(vector.embedding) for vector in found}) != 1:
            raise ModelError(f"{access.shown} did not send an embedding for each text. Check {access.url_source}.")
        return [vector.embedding for vector in found]

    def _without_key(self, text: str) -> str:
        return text.replace(self._access.key, "[hidden]") if self._access.key else text

    def _transport(self) -> Transport:
        from patternry.models.http import Transport

        provider, access = self._provider, self._access
        root = f"{access.url}/v1beta/openai" if provider == "gemini" else openai_root(provider, access)
        url = f"{root}/embeddings{f'?{access.query}' if access.query else ''}"
        headers = {"content-type": "application/json", **openai_auth(provider, access)}
        proxy, _ = usual_proxy(url)
        return Transport(url, headers, checked_proxy(proxy) if proxy else None, _SILENCE)
