import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry.testing import call
from patternry.tools import files
from patternry.tools.text import NotText, decode
from patternry.tools.workspace import Workspace
from tests.tools.helpers import pdf, told

TEXT = "Café “Zoë” costs €5\nsecond line\n"


def test_write_list_search_and_read(workspace):
    said = told(
        [files],
        call("write_file", path="notes/a.txt", content=TEXT),
        call("list_files"),
        call("search_files", text="ZOË"),
        call("read_file", path="notes/a.txt"),
        call("read_file", path=str(workspace / "notes/../notes/a.txt")),
        workspace=workspace,
    )
    assert [message.text for message in said[1:]] == [
        "notes/a.txt (40 bytes)",
        "notes/a.txt:1: Café “Zoë” costs €5",
        TEXT,
        TEXT,
    ]


@pytest.mark.parametrize(
    "saved", ["Zoe\u0308's cafe\u0301 - open", "Zoë's\xa0café\xa0-\xa0open", "Zoë\u2019s café \u2013 open"]
)
def test_a_search_finds_what_a_mac_a_web_page_or_a_word_processor_wrote(workspace, saved):
    (workspace / "a.txt").write_text(saved, encoding="utf-8")
    searches = [call("search_files", text=text) for text in ("zoë's café - open", saved, "zoe's")]
    assert [found.text[:8] for found in told([files], *searches, workspace=workspace)] == ["a.txt:1:"] * 2 + [
        "(Nothing"
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_read_as_it_was_saved(workspace, encoding, newline):
    (workspace / "a.txt").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    read, found = told([files], call("read_file", path="a.txt"), call("search_files", text="line"), workspace=workspace)
    assert (read.text, found.text) == (TEXT, "a.txt:2: second line")


def test_a_stray_null_does_not_make_a_text_binary():
    assert decode(TEXT.replace("second", "sec\0ond").encode() + bytes(500)) == TEXT


@settings(derandomize=True, deadline=None)
@given(st.binary(), st.sampled_from([None, "shift_jis", "hex", "idna", "no-such", "unicode_escape", "utf-7"]))
def test_any_bytes_are_valid_text_or_are_refused(data, declared):
    with suppress(NotText):
        assert b"\r" not in decode(data, declared).encode()


@pytest.mark.parametrize("path", ["../secret.txt", "{outside}/secret.txt", "link.txt", "up/secret.txt", "up/new/a.txt"])
def test_nothing_outside_is_touched(workspace, path):
    outside = workspace.parent
    (outside / "secret.txt").write_text("hunter2")
    (workspace / "link.txt").symlink_to(outside / "secret.txt")
    (workspace / "up").symlink_to(outside)
    path = path.format(outside=outside)
    *refused, listed, searched = told(
        [files],
        call("read_file", path=path),
        call("write_file", path=path, content="changed"),
        call("list_files", path=path),
        call("search_files", text="hunter", path=path),
        call("list_files"),
        call("search_files", text="hunter"),
        workspace=workspace,
    )
    assert all(message.is_error and "outside the workspace" in message.text for message in refused)
    assert (listed.text, searched.text) == ("(There are no files.)", "(Nothing was found.)")
    assert (outside / "secret.txt").read_text() == "hunter2"
    assert sorted(os.listdir(outside)) == ["secret.txt", "workspace"]


def test_what_is_not_text_gets_a_reason(workspace):
    (workspace / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (workspace / "big.txt").write_bytes(b"a" * 1_000_001)
    (workspace / "paper.pdf").write_bytes(pdf("Hello"))
    (workspace / "loop").symlink_to("loop")
    os.mkfifo(workspace / "pipe")
    expected = {
        "photo.png": "not a text file",
        "big.txt": "larger than 1 MB",
        "pipe": "not an ordinary file",
        ".": "is a folder",
        "gone": "does not exist",
        "loop": "Cannot use loop",
        "a\0": "null character",
        "paper.pdf": "Hello",
    }
    said = told([files(max_mb=1)], *(call("read_file", path=path) for path in expected), workspace=workspace)
    for message, reason in zip(said, expected.values(), strict=True):
        assert reason in message.text and str(workspace) not in message.text


def test_a_long_file_comes_in_pages_that_lose_nothing(workspace):
    text = "".join(f"line {number}\n" for number in range(3000))
    (workspace / "a.txt").write_text(text)
    *pages, past = told([files], *(call("read_file", path="a.txt", page=n) for n in (1, 2, 3, 4)), workspace=workspace)
    assert "".join(page.text.rpartition("\n[Page")[0] for page in pages) == text
    assert past.is_error and "1 to 3" in past.text


def test_a_reader_never_sees_half_a_write(workspace):
    versions = [b"a" * 500_000, b"b" * 500_000]
    target = workspace / "run.sh"
    target.write_bytes(versions[0])
    target.chmod(0o750)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(lambda: [Workspace(workspace).write("run.sh", versions[n % 2]) for n in range(20)])
        while not writing.done():
            assert target.read_bytes() in versions
        writing.result()
    assert os.listdir(workspace) == ["run.sh"] and target.stat().st_mode & 0o777 == 0o750


def test_the_read_only_form_cannot_write(workspace):
    assert all(made.read_only for made in files(read_only=True))
    [said] = told([files(read_only=True)], call("write_file", path="a", content="a"), workspace=workspace)
    assert said.is_error and not os.listdir(workspace)
