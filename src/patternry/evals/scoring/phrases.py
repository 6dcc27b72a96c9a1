"""Texts as the scorers compare them."""

from __future__ import annotations

import re
import string
import unicodedata

_WRAPPING = "\"'`*_.!,;:“”‘’。 \t\n"


def normal(text: str) -> str:
    """Without letter case, extra spaces, and the quotes, emphasis or full stop around it."""
    folded = " ".join(unicodedata.normalize("NFKC", text).replace("’", "'").casefold().split())
    bare = folded.strip(_WRAPPING)
    return f".{bare}" if bare[:1].isdigit() and folded.lstrip(_WRAPPING.replace(".", ""))[0] == "." else bare or folded


def words(text: str) -> list[str]:
    """As SQuAD and HotpotQA count them: without punctuation and articles."""
    bare = normal(text).translate(str.maketrans("", "", string.punctuation)).split()
    return [word for word in bare if word not in ("a", "an", "the")] or bare


def has_phrase(text: str, phrase: str) -> bool:
    """Whether `phrase` is in `text`, and not as part of a longer word or number."""
    before = r"(?<![a-z0-9])(?<!\d[.,])" if phrase[:1].isalnum() else ""
    after = r"(?![a-z0-9]|[.,]\d)" if phrase[-1:].isalnum() else ""
    return bool(re.search(before + re.escape(phrase) + after, text))
