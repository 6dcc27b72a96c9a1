"""Runs of release 0.1 that used `files`, which then had no `edit_file`, line ranges or globs."""

import lzma

import pytest

from patternry import replay
from tests.durable.release_1.make_files import FOLDER, PROTOCOLS, scribe


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_they_replay_and_resume(tmp_path, protocol):
    (store := tmp_path / "runs.db").write_bytes(lzma.decompress((FOLDER / "files.db.xz").read_bytes()))
    assert replay(scribe(protocol), f"{protocol} done", store=store).text == "Written."
    run_id, work = f"{protocol} waiting", tmp_path / "work"
    [request] = replay(scribe(protocol), run_id, store=store).pending
    result = scribe(protocol).resume(run_id, store=store, workspace=work, decisions={request.id: True})
    assert (result.text, (work / "a.txt").read_text()) == ("Written.", "new")
    assert replay(scribe(protocol), run_id, store=store).text == "Written."
