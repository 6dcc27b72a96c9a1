"""Values as JSON data, as JSON text and as hashes."""

from __future__ import annotations

import math
from decimal import Decimal
from functools import partial
from hashlib import blake2b
from os import PathLike, fspath
from typing import Any

import msgspec

from patternry.core.base.text import clean

_SCALARS = frozenset({str, int, float, bool, type(None)})


def _simplify(value: object) -> object:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, PathLike):
        return fspath(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"{type(value).__name__} is not plain data")


def _simplify_or_describe(value: object) -> object:
    try:
        return _simplify(value)
    except TypeError:
        return str(value)


def _simplify_or_name(value: object) -> object:
    try:
        return _simplify(value)
    except TypeError:
        return type(value).__name__  # its repr may hold an address, which differs in the next process


_strict = msgspec.json.Encoder(enc_hook=_simplify)
_lenient = msgspec.json.Encoder(enc_hook=_simplify_or_describe)
_canonical = msgspec.json.Encoder(enc_hook=_simplify_or_name, order="deterministic")


def plain(value: object, *, strict: bool = False) -> Any:
    """`value` as it reads back from JSON. Other objects become their `str`, or a `TypeError` if `strict`."""
    if isinstance(value, str):
        return clean(str.__str__(value))
    if value is None or type(value) is bool:
        return value
    try:
        return msgspec.json.decode((_strict if strict else _lenient).encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        if strict:
            raise TypeError(str(error)) from error
        if isinstance(error, RecursionError):
            return "(This value is nested too deeply to be shown, or holds itself.)"
        return _piece_by_piece(value)


def _piece_by_piece(value: object) -> Any:
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {as_text(name): plain(item) for name, item in value.items()}
    if isinstance(value, int):  # too long for `str`
        digits = int(value.bit_length() * math.log10(2))
        return f"{Decimal(value):f}" if digits < 20_000 else f"(A number of about {digits:,} digits.)"
    try:
        return clean(str(value))
    except ValueError:
        return f"(A {type(value).__name__} that cannot be written as text.)"


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON."""
    if type(value) is str:
        return clean(value)
    data = plain(value)
    return data if isinstance(data, str) else msgspec.json.encode(data).decode()


def detached(value: Any) -> Any:
    """A copy that shares no list or dict with `value`."""
    if type(value) is not dict:
        return list(map(detached, value)) if type(value) is list else value
    if _SCALARS.issuperset(map(type, value.values())):
        return value.copy()
    return {name: detached(inner) for name, inner in value.items()}


def nests_deeper(holder: dict[str, Any] | list[Any], depth: int) -> bool:
    """Whether lists and dicts lie more than `depth` levels inside `holder`. It needs no stack."""
    level = [holder]
    for _ in range(depth + 1):
        level = [
            inner
            for value in level
            for inner in (value.values() if isinstance(value, dict) else value)
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return False
    return True


new_hash = partial(blake2b, digest_size=12)


def digest(data: bytes) -> str:
    return new_hash(data).hexdigest()


def fingerprint(*parts: object) -> str:
    """A hash that is the same in every process."""
    try:
        return digest(_canonical.encode(parts))
    except (TypeError, ValueError):  # keys that cannot be sorted, or text that cannot be encoded
        return digest(_canonical.encode([plain(part) for part in parts]))
