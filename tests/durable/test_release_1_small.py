"""Runs of release 0.1 on small models, which then had other prompts and schemas."""

import lzma
from dataclasses import replace

import pytest

from patternry import Diverged, replay
from tests.durable.release_1.make_small import FOLDER, agents


@pytest.mark.parametrize("name", agents())
def test_they_replay_and_resume(tmp_path, name):
    (store := tmp_path / "runs.db").write_bytes(lzma.decompress((FOLDER / "small.db.xz").read_bytes()))
    agent, run_id = agents()[name], f"{name} waiting"
    assert replay(agent, f"{name} done", store=store).status == "done"
    [request] = replay(agent, run_id, store=store).pending
    assert agent.resume(run_id, store=store, decisions={request.id: True}).status == "done"
    assert replay(agent, run_id, store=store).status == "done"
    with pytest.raises(Diverged):
        replay(replace(agent, instructions="Be brief."), f"{name} done", store=store)
