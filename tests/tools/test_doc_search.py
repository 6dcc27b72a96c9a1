import os

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import ConfigError
from patternry.testing import call
from patternry.tools import docs
from patternry.tools.passages import passages_of
from tests.tools.helpers import pdf, told


def search(folder, query, **settings):
    entry = docs(str(folder), **settings) if settings else f"docs:{folder}"
    return told([entry], call("search_docs", query=query))[0].text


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
    assert search(workspace, query, embeddings="none") == expected
    best = search(workspace, query, results=1)
    assert "tracker" not in best if query == "tracker" else best == expected


def test_the_index_follows_the_folder_and_names_what_it_left_out(workspace):
    assert "no text to search" in search(workspace, "otter")
    (workspace / "a.txt").write_text("An otter.")
    assert "An otter." in search(workspace, "otter")
    (workspace / "a.txt").write_text("A beaver.")
    (workspace / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (workspace.parent / "outside.txt").write_text("An otter outside.")
    (workspace / "link.txt").symlink_to(workspace.parent / "outside.txt")
    said = search(workspace, "otter")
    assert "otter" not in said and "Not searched: broken.pdf" in said
    assert search(workspace, "otter", embeddings="none").startswith("Nothing was found")


def test_tables_and_office_files_are_searched_with_their_headers(workspace):
    rows = [("part", "shelf"), *((f"p{number}", f"s{number}") for number in range(300))]
    (workspace / "stock.csv").write_text("\n".join(map(",".join, rows)))
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(workspace / "stock.xlsx")
    (workspace / "memo.rtf").write_text(r"{\rtf1\ansi Order more p250.\par}")
    found = dict(
        part.split("\n", 1) for part in search(workspace, "p250").removeprefix("Source: ").split("\n\nSource: ")
    )
    memo, csv, sheet = (found[source] for source in sorted(found))
    assert memo == "Order more p250." and csv.startswith("part,shelf\n") and "p250,s250" in csv
    assert sheet.startswith("| part | shelf |\n") and "| p250 | s250 |" in sheet


def test_whatever_is_not_searched_is_named(workspace):
    (workspace / "half.pdf").write_bytes(pdf("An otter.", ""))
    (workspace / "program").write_bytes(bytes(range(256)))
    (workspace / "scan.tiff").write_bytes(b"II*\0")
    (workspace / "Plan.docx").write_bytes(b"PK\x03\x04 and no more")
    (workspace / os.fsdecode(b"caf\xe9.txt")).write_text("Another otter.")
    said = search(workspace, "otter")
    assert said.count("Source: ") == 2 and "half.pdf: its pages without text, which may be scans (2)" in said
    assert "program: " in said and "Plan.docx: " in said and "other kinds: scan.tiff]" in said
    [chosen] = told([docs(workspace, suffixes=["txt"])], call("search_docs", query="otter"))
    assert "Not searched" not in chosen.text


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
