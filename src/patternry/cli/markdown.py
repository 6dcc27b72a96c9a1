"""A model's Markdown on a terminal."""

from __future__ import annotations

from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown
from rich.segment import Segment

from patternry.cli.terminal import printable

_AS_TEXT = {"html_inline": "text", "html_block": "code_block"}  # rich would drop the <int> of List<int>


def rendered(text: str) -> Markdown:
    """A link shows its address, and no character reference becomes a control character."""
    markdown = Markdown(printable(text), hyperlinks=False)
    tokens = list(markdown.parsed)
    while tokens:
        token = tokens.pop()
        token.type, token.content = _AS_TEXT.get(token.type, token.type), printable(token.content)
        tokens += token.children or ()
    return markdown


class Tail:
    """As much of a growing text's end as fits the screen: lines that have scrolled away cannot be redrawn."""

    def __init__(self) -> None:
        self.text = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(rendered(self.text or "…"), options, pad=False)
        for line in lines[-max(console.height - 2, 1) :]:
            yield from (*line, Segment.line())
