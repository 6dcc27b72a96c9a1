"""Finds the fenced code blocks of a message, in one pass."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

Language = Literal["python", "shell"]

LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(("python", "python3", "py"), "python"),
    **dict.fromkeys(("sh", "bash", "shell"), "shell"),
}
_OPENING = re.compile(r"([ \t]*+)(`{3,}+|~{3,}+)[ \t]*+([\w+#-]*+)[^`]*+")
_OPENING_AFTER_PROSE = re.compile(r"[^`]*+()(`{3,}+)[ \t]*+([\w+#-]++)[ \t]*+")
_FILENAME = re.compile(r"[ \t]*+#[ \t]*+filename[ \t]*+:(.*)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Block:
    tag: str
    code: str
    closed: bool = True
    """A block that never closes was cut off."""

    @property
    def filename(self) -> str:
        named = _FILENAME.match(self.code)
        return named[1].strip(" \t\"'`") if named else ""


def find_blocks(text: str) -> list[Block]:
    blocks: list[Block] = []
    fence, tag, indent = "", "", 0
    lines: list[str] = []
    for line in re.split(r"\r\n?|\n", text):
        if not fence:
            if opening := _OPENING.fullmatch(line) or _OPENING_AFTER_PROSE.fullmatch(line):
                indent, fence, tag, lines = len(opening[1]), opening[2], opening[3].lower(), []
            continue
        line = line[:indent].lstrip() + line[indent:]
        code, mark, rest = line.partition(fence)
        if mark and _closes(code, rest.lstrip(fence[0])):
            blocks.append(Block(tag, "\n".join([*lines, code]).strip("\n").rstrip()))
            fence = ""
        else:
            lines.append(line)
    if fence:
        blocks.append(Block(tag, "\n".join(lines).strip(), closed=False))
    return [block for block in blocks if block.code]


def _closes(before: str, after: str) -> bool:
    """Models also close a fence at the end of a line of code, or go on writing after it."""
    if before.strip():
        return not after.strip() and not before.lstrip().startswith("#")
    return not after or after[0].isspace() or after.startswith("TERMINATE")


def with_languages(blocks: list[Block]) -> list[tuple[Block, Language | None]]:
    """How to run each block, if at all. Beside tagged code, an untagged block is usually its expected output."""
    default: Language | None = None if any(block.tag in LANGUAGES for block in blocks) else "python"
    tags = [block.tag or block.filename.rpartition(".")[2].lower() for block in blocks]
    return [(block, LANGUAGES.get(tag) if tag else default) for block, tag in zip(blocks, tags, strict=True)]
