"""What a call would do to a file, for the person or the rule that decides on it."""

from __future__ import annotations

from difflib import unified_diff
from typing import Any

from patternry.core.base.text import clean, shared_start, shorten
from patternry.core.base.threads import invoke
from patternry.core.runtime.hooks import Hooks
from patternry.core.types.hooks import REDACTED
from patternry.core.types.tool import FileChange, Tool, ToolContext

_MAX_DIFF = 100_000
_MAX_COMPARED = 2000  # lines on either side: difflib takes their square
_CONTEXT = 3


async def change_of(tool: Tool, arguments: dict[str, Any], context: ToolContext) -> FileChange:
    """Raises `ToolError` if the call is bound to fail."""
    assert tool._change
    change: FileChange = await invoke(tool._change, **arguments, context=context)
    return change


def diff_of(change: FileChange, hooks: Hooks) -> str:
    """A unified diff."""
    path = hooks.scrub(clean(change.path))
    path = path if path.isprintable() else ascii(path)
    old, new = (_lines(_hidden(text, hooks)) for text in (change.before or "", change.after))
    start = max(shared_start(old, new) - _CONTEXT, 0)
    end = max(shared_start(old[start:][::-1], new[start:][::-1]) - 2 * _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if max(len(old), len(new)) <= _MAX_COMPARED:
        body = [_moved(line, start) for line in [*unified_diff(old, new, n=_CONTEXT)][2:]]
    else:
        body = [f"@@ -{start + bool(old)},{len(old)} +{start + bool(new)},{len(new)} @@\n"]
        body += [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    head = f"--- {'/dev/null' if change.before is None else f'a/{path}'}\n+++ b/{path}\n"
    lines = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body)
    return shorten(head + "".join(lines), _MAX_DIFF)


def _hidden(text: str, hooks: Hooks) -> str:
    """Under another name than models see, so that a write of `[redacted]` over the real text shows as a change."""
    return REDACTED.join(hooks.scrub(part).replace(REDACTED, "[hidden]") for part in clean(text).split(REDACTED))


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [*(f"{line}\n" for line in whole), *filter(None, [last])]


def _moved(line: str, by: int) -> str:
    """A hunk's heading counts from the start of the file."""
    if not line.startswith("@@"):
        return line
    ranges = (part[1:].partition(",") for part in line.split()[1:3])
    old, new = (f"{int(first) + by}{comma}{count}" for first, comma, count in ranges)
    return f"@@ -{old} +{new} @@\n"
