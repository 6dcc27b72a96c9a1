"""Where each vendor's API is, and which variables hold its key and its address."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from patternry.core.base.errors import ConfigError


@dataclass(frozen=True, slots=True)
class Vendor:
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str
    catalogue_id: str
    """Its name in genai-prices."""


VENDORS = {
    "openai": Vendor(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1", "openai"),
    "anthropic": Vendor(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "ANTHROPIC_BASE_URL", "https://api.anthropic.com", "anthropic"
    ),
    "gemini": Vendor(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
        "google",
    ),
    "azure": Vendor(("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), "AZURE_OPENAI_ENDPOINT", "", "azure"),
    "openrouter": Vendor(("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1", "openrouter"),
    "ollama": Vendor(("OLLAMA_API_KEY",), "OLLAMA_HOST", "http://127.0.0.1:11434", ""),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Access:
    """An address and a key, each with the setting or variable that an error should name."""

    url: str
    query: str
    host: str
    url_source: str
    key: str
    key_source: str
    is_vendor: bool
    """The address is the vendor's own, not a gateway or a compatible server."""

    @cached_property
    def shown(self) -> str:
        """The address without any password in it."""
        parts = urlsplit(self.url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


@lru_cache(maxsize=256)
def host_of(url: str, source: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not set(url) & set(" \t\n"):
            return parts.hostname
    except (ValueError, AttributeError, TypeError):
        pass
    raise ConfigError(f"{source} must be an http:// or https:// address, such as http://localhost:8000/v1.")


@lru_cache(maxsize=256)
def is_vendor_host(provider: str, host: str) -> bool:
    if provider == "azure":
        return host.endswith((".azure.com", ".azure.us", ".azure.cn"))
    own = urlsplit(VENDORS[provider].default_url).hostname
    return provider != "ollama" and (host == own or host.endswith(f".{own}"))


def address(provider: str, base_url: str | None) -> tuple[str, str]:
    """The address to use, which may be empty, and what sets it."""
    vendor = VENDORS[provider]
    url = base_url or os.environ.get(vendor.url_variable, "").strip() or vendor.default_url
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST is often a bare host, or a host and a port
        url = f"http://{url}" if ":" in url.rpartition("]")[2] else f"http://{url.rstrip('/')}:11434"
    return url, "base_url" if base_url else vendor.url_variable


def find_access(provider: str, base_url: str | None, api_key: str | None, api_key_env: str | None) -> Access:
    url, url_source = address(provider, base_url)
    if not url:
        raise ConfigError(f"Set {url_source} to your resource's address, such as https://NAME.openai.azure.com.")
    host = host_of(url, url_source)
    is_vendor = is_vendor_host(provider, host)
    # A vendor's key never goes to another server merely because that server speaks the same protocol.
    usual = VENDORS[provider].key_variables if is_vendor or not base_url else ()
    variables = (api_key_env,) if api_key_env else usual
    keys = {"api_key": api_key or ""} | {name: os.environ.get(name, "") for name in variables}
    key_source = next((source for source, key in keys.items() if key.strip()), "")
    key = keys.get(key_source, "").strip()
    key_source = key_source or (variables[0] if variables else "api_key or api_key_env")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{key_source} holds characters that no key has. Copy the key again.")
    url, _, query = url.partition("?")
    return Access(
        url=url.rstrip("/"),
        query=query,
        host=host,
        url_source=url_source,
        key=key,
        key_source=key_source,
        is_vendor=is_vendor,
    )
