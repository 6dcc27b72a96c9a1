"""Writing to a terminal. Text from models, tools and files is shown, never obeyed."""

from __future__ import annotations

import getpass
import os
import re
import sys
from contextlib import suppress

# Control characters, and the marks that reverse the direction of text and so can disguise it.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def printable(text: str) -> str:
    """`text` with every control character but the newline and the tab spelt out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    line = printable(" ".join(text[: width * 8].split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def say(text: str, style: str = "", *, end: str = "\n") -> None:
    """Progress, which goes to standard error."""
    text = printable(text)
    if style and sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
    print(text, end=end, file=sys.stderr, flush=True)


def decider(by: str | None = None) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser() if by is None else by
    return ""
