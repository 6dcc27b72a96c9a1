"""Citations that code has checked: each one leads to a source that was retrieved and shown to its writer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any
from urllib.parse import quote

from patternry.patterns.planning.sources import Source
from patternry.patterns.planning.support import unsupported

NO_SOURCES = "No sources were retrieved. This report rests on the model's own knowledge and has not been checked."
UNSUPPORTED = "(not in the sources)"
NONE_CITED = "The text cites none of the sources. These were retrieved and shown to its writers:"

_MARKS = re.compile(
    r"(?P<code>```(?:[^`]|`(?!``))*+(?:```)?|`[^`\n]*+`)"
    r"|(?P<space> ?)(?:\[\^?(?:sources? )?(?P<numbers>\d{1,9}+(?: ?[,;–-] ?\d{1,9}+){0,30}+)\](?:\([^()\s]{0,2000}+\))?"
    r"|!?\[(?P<label>[^\[\]\n]{0,300}+)\]\((?P<target>(?:[^()\s]|\([^()\s]{0,200}+\)){0,2000}+)\)"
    r"|<?(?P<address>https?://(?:[^\s<>()\[\]]|\([^()\s]{0,200}+\))++)>?)",
    re.IGNORECASE,
)
OWN_LIST = re.compile(
    r"^[#*_ ]{0,12}+(?:references|sources|bibliography|citations|works cited)[*_: \r]{0,8}+$",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE = re.compile(
    r"```(?:[^`]|`(?!``))*+(?:```)?|^#.*+|^ *+\d++[.)] |"
    r"(?P<sentence>(?=\S)(?:[^.!?\n`]|`(?!``)|[.!?](?=[^\s\[]))++[.!?]?(?: ?\[[^\[\]\n]{1,40}+\])*+)",
    re.MULTILINE,
)
_MARKUP = re.compile(r"[\\`*\[\]<>]")


class Bibliography:
    """Numbers sources in the order in which the report first cites them."""

    def __init__(self, topic: str, *, checks_support: bool) -> None:
        self._topic, self._checks_support = topic, checks_support
        self.unsupported: list[dict[str, Any]] = []
        self.cited: list[Source] = []
        self.removed: list[str] = []
        """Citations and links that led to nothing retrieved."""

    def check(self, text: str, shown: Sequence[Source], behind: Sequence[Source] = ()) -> str:
        """`text` cites `shown` from 1 up. Renumber those citations, and remove any other, and any list of its own.

        A sentence that cites nothing may also rest on the sources `behind` the text that it sums up.
        """

        def is_retrieved(address: str) -> bool:
            return any(address == source.url or address in source.text for source in shown)

        def checked(mark: re.Match[str]) -> str:
            if mark["numbers"]:
                numbers = _numbers(mark["numbers"])
                self.removed += [f"[{number}]" for number in numbers if not 1 <= number <= len(shown)]
                kept = "".join(f"[{self._number(shown[n - 1])}]" for n in numbers if 1 <= n <= len(shown))
                return kept and mark["space"] + kept
            address = mark["target"] or (mark["address"] or "").rstrip(".,;:!?\"'*")
            if not address or address.startswith("#") or is_retrieved(address):
                return mark[0]
            self.removed.append(address)
            return mark["space"] + mark["label"] if mark["target"] else mark["address"].removeprefix(address)

        text = _without_own_list(text)
        if (shown or behind) and self._checks_support:
            text = _SENTENCE.sub(
                lambda found: self._supported(found[0], shown, behind) if found["sentence"] else found[0], text
            )
        return _MARKS.sub(checked, text).strip()

    def _supported(self, sentence: str, shown: Sequence[Source], behind: Sequence[Source]) -> str:
        """With a figure or a name that its sources lack, it loses its citations and says so."""
        numbers = [n for mark in _MARKS.finditer(sentence) if mark["numbers"] for n in _numbers(mark["numbers"])]
        sources = [shown[n - 1] for n in numbers if 1 <= n <= len(shown)] or [*shown, *behind]
        evidence = "\n".join([self._topic, *(f"{source.title}\n{source.text}" for source in sources)])
        missing = unsupported(_MARKS.sub(lambda mark: f" {mark['label'] or ''}", sentence), evidence)
        if not missing or UNSUPPORTED in sentence:
            return sentence
        bare = _MARKS.sub(lambda mark: "" if mark["numbers"] else mark[0], sentence)
        self.unsupported.append({"sentence": bare, "missing": missing})
        claim = bare.rstrip(".!? ")
        return f"{claim} {UNSUPPORTED}{bare[len(claim) :]}"

    def _number(self, source: Source) -> int:
        if source not in self.cited:
            self.cited.append(source)
        return self.cited.index(source) + 1

    def appendix(self, shown: Sequence[Source]) -> str:
        """The report's last section."""
        if self.cited:
            entries = "\n\n".join(f"[{number}] {_entry(source)}" for number, source in enumerate(self.cited, 1))
        else:
            entries = "\n".join([f"{NONE_CITED}\n", *(f"- {_entry(source)}" for source in shown)])
        return f"## Sources\n\n{entries if shown else NO_SOURCES}"

    def to_state(self) -> dict[str, Any]:
        sources = [{"number": number, **asdict(source)} for number, source in enumerate(self.cited, 1)]
        return {"sources": sources, "removed_citations": self.removed} | (
            {"unsupported": self.unsupported} if self._checks_support else {}
        )


def _numbers(written: str) -> list[int]:
    numbers: list[int] = []
    for part in re.split("[,;]", written):
        ends = [int(end) for end in re.split("[–-]", part)]
        numbers += range(ends[0], ends[-1] + 1) if 0 < ends[-1] - ends[0] < 30 else ends
    return list(dict.fromkeys(numbers))


def _without_own_list(text: str) -> str:
    """A writer's list of references cannot be trusted. It runs from its title to the next heading."""
    kept, is_listing = [], False
    for line in text.split("\n"):
        is_listing = bool(OWN_LIST.match(line)) or (is_listing and not line.startswith("#"))
        kept += [] if is_listing else [line]
    return "\n".join(kept)


def _entry(source: Source) -> str:
    """A title and an address come from outside, so neither may act as Markdown."""
    title = _MARKUP.sub(r"\\\g<0>", source.title)
    if not source.url.startswith(("http://", "https://")):
        place = _MARKUP.sub(r"\\\g<0>", " ".join(source.url.split()))
        return title if place in ("", title) else f"{title}, {place}"
    link = f"<{quote(source.url, safe=':/?#@!$&()*+,;=%~')}>"
    return link if source.title == source.url else f"{title}, {link}"
