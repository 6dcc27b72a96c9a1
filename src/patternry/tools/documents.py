"""The text of documents. `document_text` takes a file of any kind."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from patternry.core.base.errors import MissingExtra
from patternry.tools.kit import require
from patternry.tools.office_parts import left_out, spelt_out
from patternry.tools.text import RAISED, NotText, decode

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
OFFICE_SUFFIXES = (
    *(".docx", ".docm", ".doc", ".odt", ".rtf", ".epub"),
    *(".pptx", ".pptm", ".ppt", ".odp"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
MOSTLY_PICTURE = "[This page is mostly a picture, and may be a scan.]"
_MAX_STAMP_CHARACTERS = 200
_MIN_SCAN_PIXELS = 400_000  # a little under a sheet of paper at 72 dots an inch
_MAX_CHARACTERS = 20_000_000
_TOO_LONG = f"it holds more than {_MAX_CHARACTERS:,} characters"
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_CHARSET = re.compile(rb"""(?:charset|encoding)\s{0,9}=\s{0,9}["']?([\w-]{1,40})""", re.IGNORECASE)
_WESTERN = ("utf-8", "utf8", "iso-8859-1", "latin1", "latin-1", "windows-1252", "us-ascii", "ascii", "utf-16")
_HTML_TAG = re.compile(r"<(html|td)[\s>]", re.IGNORECASE)
_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")
_STRUCK = ("del", "s", "strike")
_BLOCKS = "p div br li tr pre blockquote section article header footer dt dd caption option"


class NoTextLayer(NotText):
    """A sound PDF, which only a model that sees its pages can read."""

    def __init__(self, pages: int) -> None:
        super().__init__("the PDF has no text, and may be a scan")
        self.pages = pages


def document_text(name: str, data: bytes) -> str:
    """Office files come as Markdown, and CSV and other text as it is. `NotText` says why there is none to give."""
    if is_pdf(data):
        return joined_pages(pdf_pages(data))
    if is_office(data):
        return office_text(data)
    if (suffix := PurePath(name).suffix.lower()) == ".pdf":
        raise NotText("it is named as a PDF, but is none")
    source = html_source(data) if suffix in HTML_SUFFIXES + OFFICE_SUFFIXES else decode(data)
    # Many a program's export to Word or Excel is HTML under that name.
    is_html = suffix in HTML_SUFFIXES or (suffix in OFFICE_SUFFIXES and _HTML_TAG.search(source))
    return html_text(source) if is_html else source


def is_office(data: bytes) -> bool:
    """Whether it begins as one does. So does any other ZIP archive, which `office_text` refuses."""
    return data.startswith(_OFFICE_MARKS)


def office_text(data: bytes) -> str:
    """Markdown, with a last line that names what it lacks."""
    text = _converted(data)  # first, so that the converter's limits and messages apply
    try:
        plainer = spelt_out(data)
    except MissingExtra:
        raise
    except Exception as error:  # a damaged archive makes zipfile raise almost anything
        raise NotText(f"it is damaged or too large ({error})") from None
    text = _converted(plainer) if plainer else text
    lacking = "; ".join(left_out(data))
    if not text.strip() and lacking:
        raise NotText(f"it holds only what cannot be read: {lacking}")
    return f"{text}\n[Not read: {lacking}.]" if lacking else text


def _converted(data: bytes) -> str:
    anydoc = require("anydoc", "Reading Word, PowerPoint and Excel files")
    try:
        text: str = anydoc.to_markdown_bytes(data, ocr="reject")  # its other mode uploads the file
    except anydoc.EncryptedError:
        raise NotText("it needs a password") from None
    except anydoc.UnsupportedError:
        raise NotText("it is an archive or a damaged document, not a text file") from None
    except anydoc.ConvertError as error:
        raise NotText(f"it is damaged or too large ({error})") from None
    if len(text) > _MAX_CHARACTERS:
        raise NotText(_TOO_LONG)
    return text


def joined_pages(pages: list[str]) -> str:
    if len(pages) == 1:
        return pages[0]
    return "\n\n".join(
        f"[PDF page {number}]\n{page}" if page.strip() else f"[PDF page {number} has no text, and may be a scan.]"
        for number, page in enumerate(pages, 1)
    )


def is_pdf(data: bytes) -> bool:
    return data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"%PDF-")


def pdf_pages(data: bytes) -> list[str]:
    pypdf = require("pypdf", "Reading PDF")
    pages: list[str] = []
    size = 0
    try:
        for page in pypdf.PdfReader(io.BytesIO(data)).pages:
            pages.append(_page_text(page))
            if (size := size + len(pages[-1])) > _MAX_CHARACTERS:
                break
    except pypdf.errors.FileNotDecryptedError:
        raise NotText("the PDF needs a password") from None
    except Exception as error:  # a damaged file makes pypdf raise almost anything
        raise NotText(f"the PDF cannot be read ({error})") from None
    if size > _MAX_CHARACTERS:
        raise NotText(f"the PDF holds more than {_MAX_CHARACTERS:,} characters")
    if not any(page.strip() for page in pages):
        raise NoTextLayer(len(pages))
    return pages


def _page_text(page: Any) -> str:
    text = "\n".join([page.extract_text(), *_typed_in(page)])
    # A scanner's stamp or a page number would make a scan pass for a page that was read.
    if 0 < len(text.strip()) <= _MAX_STAMP_CHARACTERS and _has_large_picture(page):
        return f"{text}\n{MOSTLY_PICTURE}"
    return text


def _typed_in(page: Any) -> Iterator[str]:
    """What was filled into a form or typed onto a page lies outside the page's text."""
    notes = _entry(page, "/Annots")
    for link in notes if isinstance(notes, list) else ():
        note = link.get_object()
        if _entry(note, "/Subtype") == "/FreeText" and (typed := _entry(note, "/Contents")):
            yield f"[Typed on the page: {typed}]"
        elif _entry(note, "/Subtype") == "/Widget" and _entry(note, "/AS") != "/Off":
            field = note if _entry(note, "/T") else _entry(note, "/Parent")
            value = _entry(field, "/V")
            chosen = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
            if filled := ", ".join(chosen).removeprefix("/"):
                yield f"[Form field {_entry(field, '/TU') or _entry(field, '/T')}: {filled}]"


def _has_large_picture(page: Any) -> bool:
    objects = _entry(_entry(page, "/Resources"), "/XObject")
    for name in objects if isinstance(objects, dict) else ():
        width, height = (_entry(_entry(objects, name), side) for side in ("/Width", "/Height"))
        if isinstance(width, int) and isinstance(height, int) and width * height >= _MIN_SCAN_PIXELS:
            return True
    return False


def _entry(table: Any, key: str) -> Any:
    """pypdf follows a reference on indexing, but not in `get`. Any object of a PDF may be null."""
    return table[key] if isinstance(table, dict) and key in table else None


def declared_charset(declaration: bytes) -> str | None:
    """Western labels are so often wrong about each other that the bytes are left to decide."""
    found = _CHARSET.search(declaration)
    return found[1].decode() if found and found[1].decode().lower() not in _WESTERN else None


def html_source(data: bytes, declared: str | None = None) -> str:
    return decode(data, declared or declared_charset(data[:2048]))


def html_text(source: str) -> str:
    """All the text, a block to a paragraph, with headings marked as in Markdown."""
    etree = require("lxml.etree", "Reading HTML")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(source.encode(), parser) if source.strip() else None
    if root is None:
        return ""
    etree.strip_elements(root, "script", "style", "template", with_tail=False)
    for raised in root.xpath("//sup[not(ancestor::sup)]"):
        for element in raised.iter():
            element.text = element.text and element.text.translate(RAISED)
    blocks: list[list[str]] = [[]]
    breaks = {*_BLOCKS.split(), *_HEADINGS}
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if element.tag in breaks:
            is_heading = event == "start" and element.tag in _HEADINGS
            blocks.append(["# "] if is_heading else [])
        elif element.tag in ("td", "th") and event == "end":  # or an empty cell would shift those after it
            blocks[-1].append(" " if element.getnext() is None else " | " * _span(element.get("colspan", "")))
        elif element.tag in _STRUCK:  # or an old price would run into the new
            blocks[-1].append("~~")
        blocks[-1].append((element.text if event == "start" else element.tail) or "")
    return "\n\n".join(filter(None, (" ".join("".join(block).split()) for block in blocks)))


def _span(columns: str) -> int:
    return int(columns) if re.fullmatch(r"[1-9][0-9]?", columns) else 1
