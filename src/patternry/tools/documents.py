"""The text of PDF and HTML documents."""

from __future__ import annotations

import io
import re

from patternry.tools.kit import require
from patternry.tools.text import NotText, decode

_MAX_CHARACTERS = 20_000_000
_CHARSET = re.compile(rb"""(?:charset|encoding)\s{0,9}=\s{0,9}["']?([\w-]{1,40})""", re.IGNORECASE)
_WESTERN = ("utf-8", "utf8", "iso-8859-1", "latin1", "latin-1", "windows-1252", "us-ascii", "ascii", "utf-16")
_HEADINGS = ("title", "h1", "h2", "h3", "h4", "h5", "h6")
_BLOCKS = "p div br li tr pre blockquote section article header footer dt dd caption option"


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
        raise NotText("the PDF has no text, and may be a scan")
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
        elif element.tag in ("td", "th"):
            blocks[-1].append(" ")
        blocks[-1].append((element.text if event == "start" else element.tail) or "")
    return "\n\n".join(filter(None, (" ".join("".join(block).split()) for block in blocks)))
