import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import ConfigError
from patternry.testing import call
from patternry.tools import docs
from patternry.tools.passages import passages_of
from tests.tools.helpers import pdf, told


def search(folder, query):
    return told([f"docs:{folder}"], call("search_docs", query=query))[0].text


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("creme brulee", "Source: menu.txt:1\nCrème brûlée is served on Fridays."),
        ("battery", "Source: guide/care.md:4 (Batteries)\n## Batteries\nCharge them monthly."),
        ("refunds", "Source: terms.html (Returns)\n# Returns\n\nA refund takes 5 & a half days."),
        ("torque", "Source: manual.pdf, page 2\nThe torque is 40 Nm."),
        ("保証", "Source: ja.txt:1\n製品の保証期間は二年です。"),
        ("tracker", "Nothing was found. Try other words."),
    ],
)
def test_passages_come_with_their_sources(workspace, query, expected):
    (workspace / "guide").mkdir()
    (workspace / "menu.txt").write_bytes("Crème brûlée is served on Fridays.\r\n".encode("cp1252"))
    (workspace / "ja.txt").write_text("製品の保証期間は二年です。", encoding="utf-16")
    (workspace / "guide/care.md").write_text("# Care\nKeep it dry.\n\n## Batteries\nCharge them monthly.\n")
    page = "<script>tracker()</script><h1>Returns</h1><p>A <b>refund</b> takes 5 &amp; a half days.</p>"
    (workspace / "terms.html").write_text(page)
    (workspace / "manual.pdf").write_bytes(pdf("Contents", "The torque is 40 Nm."))
    assert search(workspace, query) == expected


def test_the_index_follows_the_folder_and_names_what_it_left_out(workspace):
    assert "no text to search" in search(workspace, "otter")
    (workspace / "a.txt").write_text("An otter.")
    assert "An otter." in search(workspace, "otter")
    (workspace / "a.txt").write_text("A beaver.")
    (workspace / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (workspace.parent / "outside.txt").write_text("An otter outside.")
    (workspace / "link.txt").symlink_to(workspace.parent / "outside.txt")
    said = search(workspace, "otter")
    assert said.startswith("Nothing was found") and "Not searched: broken.pdf" in said


def test_a_missing_folder_is_refused(workspace):
    with pytest.raises(ConfigError, match="not a folder"):
        list(docs(workspace / "gone"))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["# Title\n", "\n", "```\n", "word ", "x" * 700, "A sentence. " * 40, "#\n"])))
def test_passages_are_short_and_lose_no_text(pieces):
    text = "".join(pieces)
    passages = passages_of("a.md", text.encode())
    assert "".join("".join(passage.text for passage in passages).split()) == "".join(text.split())
    assert all(len(passage.text) <= 3100 for passage in passages)
