"""TOML text to plain data, with limits that the standard library's reader lacks."""

from __future__ import annotations

import re
import tomllib
from typing import Any

from patternry.core.base.json_data import nests_deeper

MAX_DEPTH = 160

# Texts and comments are matched too, so that the dots in them are not counted.
_TEXT = r'''"""(?:[^"\\]|\\[\s\S]|"(?!""))*+"{0,5}|\'\'\'(?:[^']|'(?!''))*+'{0,5}|#.*+'''
_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"?+|'[^'\n]*+'?+)"""
_KEY = re.compile(rf"{_TEXT}|{_PART}(?:[ \t]*+\.[ \t]*+{_PART}){{0,{MAX_DEPTH}}}+(?P<more>[ \t]*+\.[ \t]*+{_PART})?")
_TOO_DEEP = f"It is nested too deeply: more than {MAX_DEPTH} levels."


def parse_toml(text: str) -> dict[str, Any]:
    """Raises `ValueError`, with a sentence for the user."""
    text = re.sub(r"\r\n?", "\n", text)
    if any(key["more"] for key in _KEY.finditer(text)):  # tomllib needs memory by the square of a key's parts
        raise ValueError(_TOO_DEEP)
    try:
        data = tomllib.loads(text)
        is_too_deep = nests_deeper(data, MAX_DEPTH)
        if not is_too_deep:
            repr(data)  # Python reads hexadecimal numbers that are too long for it to write
    except tomllib.TOMLDecodeError as error:
        advice = " Use straight quotes, not curly ones." if re.search("=[ \\[]{0,9}[“‘]", text) else ""
        advice = advice or (" Replace its no-break spaces with plain ones." if re.search("\xa0=|= ?\xa0", text) else "")
        raise ValueError(f"This is not valid TOML: {error}.{advice}") from None
    except RecursionError:
        is_too_deep = True
    except ValueError:
        raise ValueError("It holds too long a number.") from None
    if is_too_deep:
        raise ValueError(_TOO_DEEP)
    return data
