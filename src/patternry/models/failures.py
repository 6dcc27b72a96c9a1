"""Every vendor's errors in one form: what kind each is, and one line that says what to do."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from patternry.core.types.model import LONGEST_RETRY_AFTER, ContextOverflow, ModelError, PolicyStop
from patternry.models.vendors import Access

_NO_CREDIT = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "billing_error",
    "billing_hard_limit_reached",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
}
_NO_CREDIT_WORDS = re.compile(r"credit balance is too low|reached your specified (workspace )?API usage limits")
"""Anthropic sends these as plain 400s."""
_POLICY_STOPS = {"misalignment_policy_violation", "bio_policy", "cyber_policy"}
_BAD_IMAGE = (
    *("invalid_image", "invalid_image_format", "invalid_base64_image", "invalid_image_url", "invalid_image_mode"),
    *("image_too_large", "image_too_small", "image_parse_error", "image_content_policy_violation", "empty_image_file"),
    *("image_file_too_large", "image_file_not_found", "unsupported_image_media_type", "failed_to_download_image"),
)
_STATUS_IN_STREAM = {
    **dict.fromkeys(_BAD_IMAGE, 400),
    **dict.fromkeys(_POLICY_STOPS, 403),
    "data_residency_mismatch": 400,
    "billing_error": 402,
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_OVERFLOW_CODES = {"context_length_exceeded", "exceed_context_size_error", "request_too_large"}
_OVERFLOW = re.compile(
    r"maximum (context|prompt) length|context length exceeded|prompt (is )?too long|reduce the length of the messages"
    r"|exceeds? (the |model's |available ){0,3}context (window|size|length|limit)|input token count.{0,40}exceeds"
    r"|maximum model length|context size has been exceeded|longer than the model's context length|input is too long",
    re.IGNORECASE,
)
_OVER_THE_RATE = re.compile(r"request too large", re.IGNORECASE)
_NO_TOOLS = re.compile(r"not support tools|enable-auto-tool-choice|requires --jinja|support tool use", re.IGNORECASE)
_LONGEST_TEXT = 2000


class Failure(Exception):
    """An error body. `status` is None where it came inside a 200."""

    def __init__(
        self, body: Any, status: int | None = None, header: Callable[[str], str | None] = lambda _: None
    ) -> None:
        body = body[0] if isinstance(body, list) and body else body
        error = (body.get("error") or body.get("detail") or body) if isinstance(body, dict) else body
        error = error if isinstance(error, dict) else {"message": error}
        details = error.get("details")
        details = [part for part in (details if isinstance(details, list) else [details]) if isinstance(part, dict)]
        upstream = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
        self.text = ": ".join(str(part) for part in (error.get("message"), upstream) if part) or str(error)
        self.param = str(error.get("param") or "")
        codes = [error.get(name) for name in ("code", "type", "status", "status_code")]
        codes += [part.get(name) for part in details for name in ("error_code", "reason")]
        self.codes = {code for code in codes if isinstance(code, str)}
        self.in_stream = status is None
        numbers = [code for code in codes if isinstance(code, int) and 400 <= code < 600]
        numbers += [_STATUS_IN_STREAM[code] for code in codes if isinstance(code, str) and code in _STATUS_IN_STREAM]
        self.status = status or next(iter(numbers), 500)
        self.retry_after = _retry_after(header, details)
        self._should_retry = header("x-should-retry")
        self._request_id = header("x-request-id") or header("request-id")
        # Gemini asks for a wait of some seconds even when the quota is spent until midnight.
        self._daily = any("PerDay" in str(part.get("violations")) for part in details)
        self.is_policy_stop = bool(self.codes & _POLICY_STOPS or error.get("misalignment"))

    @property
    def gist(self) -> str:
        """As much of the text as is worth searching."""
        return self.text[:_LONGEST_TEXT]

    @property
    def is_over_the_rate(self) -> bool:
        """The request alone is more than a minute's allowance of tokens, so no wait will help."""
        return self.status == 429 and bool(_OVER_THE_RATE.search(self.gist))

    @property
    def is_overflow(self) -> bool:
        if self.status in (401, 403, 429):
            return self.is_over_the_rate
        return self.status == 413 or bool(self.codes & _OVERFLOW_CODES or _OVERFLOW.search(self.gist))

    @property
    def no_credit(self) -> bool:
        in_words = self.status == 400 and _NO_CREDIT_WORDS.search(self.gist)
        return self.status == 402 or self._daily or bool(self.codes & _NO_CREDIT or in_words)

    @property
    def is_bad_key(self) -> bool:
        return self.status == 401 or "API_KEY_INVALID" in self.codes

    @property
    def _usual_status(self) -> int:
        """A 400 blames the request, and keeps it from the fallback. Some vendors send it for the account's faults."""
        if self.status != 400:
            return self.status
        return (
            401 if self.is_bad_key else 402 if self.no_credit else 403 if "FAILED_PRECONDITION" in self.codes else 400
        )

    @property
    def is_passing(self) -> bool:
        if self.no_credit or self.is_overflow or self.is_policy_stop:
            return False
        if self._should_retry in ("true", "false"):
            return self._should_retry == "true"
        # Groq reports a model's malformed call as a 400, and another sample may do better.
        return self.status in (408, 409, 429) or self.status >= 500 or "tool_use_failed" in self.codes

    @property
    def is_throttle(self) -> bool:
        """A rate limit that is worth waiting for."""
        return self.status == 429 and self.is_passing and (self.retry_after or 0) <= LONGEST_RETRY_AFTER

    def as_error(self, model: str, access: Access, hide: Callable[[str], str]) -> ModelError:
        said = one_line(hide(self.text))
        line = f"{access.shown} answered {self.status} for {model}: {said}"
        if self.is_policy_stop:
            line += " The provider's safety policy stopped the run. Review what it did before you resume it."
        elif self.is_bad_key:  # their words quote part of the key
            problem = "refused the key. Check" if access.key else "needs a key. Set"
            line = f"{access.shown} {problem} {access.key_source}."
        elif self.no_credit:
            line += f" The account behind {access.key_source} is out of credit or quota."
        elif self.status == 403:
            line += f" Check what {access.key_source} may use."
        elif self.status in (404, 405) or "model_not_found" in self.codes:
            line += f" Check the model's name, and {access.url_source}."
        elif self.status < 400:
            line += f" Redirects are not followed: set {access.url_source} to the final address."
        elif self.param == "reasoning_effort" and "tools" in self.gist:
            line += f" Use openai-responses:{model}, where it takes tools."
        elif _NO_TOOLS.search(self.gist):
            line += " With native_tools=False on the model, tools are described in the prompt."
        if self._request_id:
            line += f" (request {one_line(hide(self._request_id)).rstrip('.')})"
        kind = PolicyStop if self.is_policy_stop else ContextOverflow if self.is_overflow else ModelError
        return kind(
            line,
            status=self._usual_status,
            retryable=self.is_passing,
            retry_after=self.retry_after,
            billed=self.in_stream,
        )


def one_line(text: str, size: int = 400) -> str:
    """A server's words as a short sentence, with nothing that a terminal would act on."""
    text = text[:_LONGEST_TEXT]
    if text.lstrip().startswith("<"):
        text = re.sub(r"<[^<>]*>", " ", text)
    text = " ".join("".join(char if char.isprintable() else " " for char in text).split()) or "no reason given"
    return f"{text[:size]}…" if len(text) > size else f"{text.rstrip('.')}."


def _retry_after(header: Callable[[str], str | None], details: list[dict[str, Any]]) -> float | None:
    delays = [(header("retry-after-ms"), 0.001), (header("retry-after"), 1.0)]
    delays += [(str(part.get("retryDelay")).removesuffix("s"), 1.0) for part in details]
    for value, unit in delays:
        with suppress(ValueError, TypeError):
            if 0 <= (seconds := float(value or "") * unit) < float("inf"):
                return seconds
    if date := header("retry-after"):
        from email.utils import mktime_tz, parsedate_tz

        with suppress(ValueError, OverflowError):
            if moment := parsedate_tz(date):
                return max(mktime_tz(moment) - time.time(), 0.0)
    return None
