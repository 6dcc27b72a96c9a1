"""The text of documents. `document_text` takes a file of any kind."""

from __future__ import annotations

import io
import re
import zipfile
from pathlib import PurePath

from patternry.tools.kit import require
from patternry.tools.text import NotText, decode

HTML_SUFFIXES = (".html", ".htm", ".xhtml")
OFFICE_SUFFIXES = (
    *(".docx", ".docm", ".doc", ".odt", ".rtf", ".epub"),
    *(".pptx", ".pptm", ".ppt", ".odp"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
)
_MAX_CHARACTERS = 20_000_000
_TOO_LONG = f"it holds more than {_MAX_CHARACTERS:,} characters"
_OFFICE_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_LEFT_OUT = (
    ("pictures", r"(word|ppt|xl)/media/.+", b""),
    ("page headers and footers", r"word/(header|footer)\d*\.xml", rb"<w:t[ >]"),
    ("comments", r"(word|ppt|xl)/comments.*\.xml", rb"<(\w+:)?(comment|cm) "),
    ("hidden sheets", r"xl/workbook\.xml", rb'state="(hidden|veryHidden)"'),
    ("hidden or filtered rows and columns", r"xl/worksheets/[^/]+\.xml", rb' hidden="(1|true)"'),
    ("formulas that were saved without their values", r"xl/worksheets/[^/]+\.xml", rb"</f>(<v ?/>|<v></v>)?</c>"),
)
"""What the converter passes over in silence: its name, the parts of the archive that hold it, and its sign there."""
_CHARSET = re.compile(rb"""(?:charset|encoding)\s{0,9}=\s{0,9}["']?([\w-]{1,40})""", re.IGNORECASE)
_WESTERN = ("utf-8", "utf8", "iso-8859-1", "latin1", "latin-1", "windows-1252", "us-ascii", "ascii", "utf-16")
_HTML_TAG = re.compile(r"<(html|td)[\s>]", re.IGNORECASE)
_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")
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
    left_out = "; ".join(_left_out(data))
    if not text.strip() and left_out:
        raise NotText(f"it holds only what cannot be read: {left_out}")
    return f"{text}\n[Not read: {left_out}.]" if left_out else text


def _left_out(data: bytes) -> list[str]:
    def holds(part: str, sign: bytes) -> bool:
        with archive.open(part) as file:
            return not sign or bool(re.search(sign, file.read(5 * _MAX_CHARACTERS)))

    if not data.startswith(b"PK"):
        return []
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.namelist()
            return [
                what
                for what, where, sign in _LEFT_OUT
                if any(re.fullmatch(where, part) and holds(part, sign) for part in parts)
            ]
    except Exception:  # a damaged archive makes zipfile raise almost anything
        return ["parts that are damaged"]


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
            pages.append(page.extract_text())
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


def declared_charset(declaration: bytes) -> str | None:
    """Western labels are so often wrong about each other that the bytes are left to decide."""
    found = _CHARSET.search(declaration)
    return found[1].decode() if found and found[1].decode().lower() not in _WESTERN else None


def html_source(data: bytes, declared: str | None = None) -> str:
    return decode(data, declared or declared_charset(data[:2048]))


def html_text(source: str) -> str:
    """All the visible text, a block to a paragraph, with headings marked as in Markdown."""
    etree = require("lxml.etree", "Reading HTML")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(source.encode(), parser) if source.strip() else None
    if root is None:
        return ""
    etree.strip_elements(root, "script", "style", "template", with_tail=False)
    blocks: list[list[str]] = [[]]
    breaks = {*_BLOCKS.split(), *_HEADINGS}
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if element.tag in breaks:
            is_heading = event == "start" and element.tag in _HEADINGS
            blocks.append(["# "] if is_heading else [])
        elif element.tag in ("td", "th") and event == "end":  # or an empty cell would shift those after it
            blocks[-1].append(" " if element.getnext() is None else " | " * _span(element.get("colspan", "")))
        blocks[-1].append((element.text if event == "start" else element.tail) or "")
    return "\n\n".join(filter(None, (" ".join("".join(block).split()) for block in blocks)))


def _span(columns: str) -> int:
    return int(columns) if re.fullmatch(r"[1-9][0-9]?", columns) else 1
