"""The quality benchmark's own cases and arithmetic, with no real model."""

import asyncio
import importlib

import pytest

from patternry.testing import ScriptedModel
from tests.support import ROOT


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "quality")
    return importlib.import_module


def test_each_case_is_answered_by_exactly_its_number_of_calls(module):
    worlds = module("worlds")
    for world in (*worlds.DEVELOPMENT, *worlds.REPORTED):
        tools = {tool.name: tool for tool in world.tools}
        for calls in (1, 2, 3, 4):
            for case in world.cases(calls, 7):
                known, found = [value for column in world.columns for value in column if str(value) in case.task], []
                for link in world.links:
                    name, argument = link.signature.removesuffix(")").split("(")
                    for value in found[-1:] or known:
                        try:
                            result = tools[name].function(**{argument: value})
                        except KeyError:
                            continue
                        found.append(result[link.record[0]] if link.record else result)
                assert list(map(str, found)).index(case.expected) == calls - 1, case


def test_it_counts_resumes_and_keeps_reported_transcripts_closed(module, monkeypatch, tmp_path, capsys):
    run, cases = module("run"), module("made_up").sums(False, 4)
    model = ScriptedModel(lambda request: cases[0].expected if request.messages[-1].text == cases[0].task else "-1")
    monkeypatch.setattr(run, "model_named", lambda name: model)
    for _ in range(2):
        asyncio.run(run.main(["sums:direct:4", "--folder", str(tmp_path)]))
        assert "| sums | direct | 1 of 4 | 5–70% | 3 |" in capsys.readouterr().out
    assert len(model.requests) == 4
    with pytest.raises(SystemExit):
        asyncio.run(run.main(["sums", "--transcripts"]))
    assert "needs --development" in capsys.readouterr().err
