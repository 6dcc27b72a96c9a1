"""The parts of every report's page."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files


def document(kind: str, title: str, about: str, content: str, footer: str) -> str:
    """One page, with no script and no request. `content` is HTML, and the rest is text."""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)} · Patternry</title>
<style>{files(__package__).joinpath("page.css").read_text(encoding="utf-8")}</style>
</head>
<body><main>
<header><p class="label">{escape(kind)}</p><h1>{escape(title)}</h1><p>{escape(about)}</p></header>
{content}
<footer>{escape(footer)}</footer>
</main></body>
</html>
"""


def in_theme(page: bytes, theme: str) -> bytes:
    """A saved page, held to "light" or "dark" whatever the system prefers."""
    if not theme:
        return page
    page = page.replace(b"color-scheme: light dark;", f"color-scheme: {theme};".encode(), 1)
    return page.replace(
        b"@media (prefers-color-scheme: dark)", b"@media all" if theme == "dark" else b"@media not all", 1
    )


def section(title: str, lede: str, content: str) -> str:
    return f'<section><h2>{title}</h2><p class="lede">{escape(lede)}</p><div class="card">{content}</div></section>\n'


def table(header: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]]) -> str:
    """Each row is its class and its cells, as HTML. A column with nothing in it is left out."""
    rows = list(rows)
    shown = [at for at in range(1, len(header)) if any(cells[at] for _, cells in rows)]
    head = "".join(f'<th scope="col">{header[at]}</th>' for at in (0, *shown))

    def line(tone: str, cells: Sequence[str]) -> str:
        labelled = "".join(f'<td data-label="{header[at]}">{cells[at]}</td>' for at in shown)  # a phone shows no head
        return f'<tr class="{tone}"><th scope="row">{cells[0]}</th>{labelled}</tr>'

    body = "".join(line(*row) for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
