"""What the converter of Word, PowerPoint and Excel files would misread, or pass over in silence."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Callable
from typing import Any

from patternry.tools.kit import require
from patternry.tools.text import RAISED

_MAX_PART_BYTES = 100_000_000
_MAX_BYTES = 500_000_000
_WORD_TEXT = r"word/(document\d*|footnotes|endnotes)\.xml"
_SLIDES = r"ppt/slides/[^/]+\.xml"
_SHEETS = r"xl/worksheets/[^/]+\.xml"
_LEFT_OUT = (
    ("pictures", r"(word|ppt|xl)/media/.+", b""),
    ("page headers and footers", r"word/(header|footer)\d*\.xml", rb"<w:t[ >]"),
    ("comments", r"(word|ppt|xl)/comments.*\.xml", rb"<(\w+:)?(comment|cm) "),
    ("text boxes", r"xl/drawings/[^/]+\.xml", rb"<a:t[ >]"),
    ("hidden sheets", r"xl/workbook\.xml", rb'state="(hidden|veryHidden)"'),
    ("hidden or filtered rows and columns", _SHEETS, rb' hidden="(1|true)"'),
    ("formulas that were saved without their values", _SHEETS, rb"</f>(<v ?/>|<v></v>)?</c>"),
)
"""Its name, the parts of the archive that hold it, and its sign there."""
_COLOUR_OR_PADDING = re.compile(r"\[[A-Za-z]{3,9} ?\d{0,2}\]|[_*].|\\? ")


def left_out(data: bytes) -> list[str]:
    if not data.startswith(b"PK"):
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return [what for what, where, sign in _LEFT_OUT if _holding(archive, where, sign)]
    except Exception:  # a damaged archive makes zipfile raise almost anything
        return ["parts that are damaged"]


def spelt_out(data: bytes) -> bytes | None:
    """A copy in which the text says what only its formatting did, if there is any such. It raises on damage."""
    if not data.startswith(b"PK"):
        return None
    etree = require("lxml.etree", "Reading Word, PowerPoint and Excel files")
    parser = etree.XMLParser(resolve_entities=False)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        changed: dict[str, bytes] = {}
        for where, sign, spell_out in _SPELLINGS:
            for part in _holding(archive, where, sign):
                root = etree.fromstring(changed.get(part) or _read(archive, part), parser)
                spell_out(root)
                changed[part] = etree.tostring(root)
        if not changed:
            return None
        if sum(part.file_size for part in archive.infolist()) > _MAX_BYTES:
            raise ValueError(f"it unpacks to more than {_MAX_BYTES // 1_000_000} MB")
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as out:
            for part in dict.fromkeys(archive.namelist()):
                out.writestr(part, changed.get(part) or archive.read(part))
    return copy.getvalue()


def _holding(archive: zipfile.ZipFile, where: str, sign: bytes) -> list[str]:
    parts = (part for part in dict.fromkeys(archive.namelist()) if re.fullmatch(where, part))
    return [part for part in parts if not sign or re.search(sign, _read(archive, part))]


def _read(archive: zipfile.ZipFile, part: str) -> bytes:
    with archive.open(part) as file:
        return file.read(_MAX_PART_BYTES)


def _value(element: Any) -> str | None:
    """Word puts the attribute in a namespace, and Excel does not."""
    return next((value for name, value in element.items() if name.rpartition("}")[2] == "val"), None)


def _sign_negatives(styles: Any) -> None:
    """One of Excel's stock formats tells a negative number only by its being red."""
    for form in styles.iterfind("{*}numFmts/{*}numFmt"):
        positive, *others = form.get("formatCode", "").split(";")
        if others and others[0] and _COLOUR_OR_PADDING.sub("", positive) == _COLOUR_OR_PADDING.sub("", others[0]):
            form.set("formatCode", ";".join([positive, f"-{positive}", *others[1:]]))


def _raise_digits(root: Any) -> None:
    """Or ten cubed would read as 103."""
    for run in root.iter("{*}r"):
        if (style := run.find("{*}rPr")) is None:
            continue
        is_raised = any(_value(each) == "superscript" for each in style.iterfind("{*}vertAlign"))
        if is_raised or re.match("[1-9]", style.get("baseline", "")):
            for text in run.iterfind("{*}t"):
                text.text = (text.text or "").translate(RAISED)


def _mark_hidden_text(root: Any) -> None:
    for run in root.iter("{*}r"):
        if any(_value(each) not in ("0", "false", "off") for each in run.iterfind("{*}rPr/{*}vanish")):
            for text in run.iterfind("{*}t"):
                text.text = text.text and f"(hidden text: {text.text})"


def _mark_hidden_slide(slide: Any) -> None:
    if slide.get("show") in ("0", "false") and (text := slide.find(".//{*}t")) is not None:
        text.text = f"(hidden slide) {text.text or ''}"


_SPELLINGS: tuple[tuple[str, bytes, Callable[[Any], None]], ...] = (
    (r"xl/styles\.xml", rb'formatCode="[^"]{0,255};', _sign_negatives),
    (rf"{_WORD_TEXT}|{_SLIDES}|{_SHEETS}|xl/sharedStrings\.xml", rb'"superscript"| baseline="[1-9]', _raise_digits),
    (_WORD_TEXT, rb"<w:vanish", _mark_hidden_text),
    (_SLIDES, rb' show="(0|false)"', _mark_hidden_slide),
)
"""The parts of the archive, a sign that one needs the change, and the change."""
