"""Instructions that can have no effect earn a warning, which says where they belong."""

import pytest

from patternry import Chain, Checked, Direct, Vote
from patternry.testing import ScriptedModel
from tests.support import patternry


@pytest.mark.parametrize(
    ("pattern", "workers", "place"),
    [(Vote, Direct(), "`agent`"), (Checked, Direct(), "`agent`"), (Chain, {"draft": Direct()}, "`steps.draft`")],
)
def test_only_with_given_workers_are_they_idle(pattern, workers, place, caplog):
    settings = {"instructions": "Be brief.", "model": ScriptedModel(lambda request: "PASS")}
    pattern(**settings).run("Go.")
    assert caplog.messages == []
    pattern(workers, **settings).run("Go.")
    [warning] = caplog.messages
    assert "reached no model" in warning and place in warning


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_the_command_line_says_so(flags, tmp_path):
    (tmp_path / "a.py").write_text("from patternry import Chain\nagent = Chain([str.upper], instructions='Be brief.')")
    done = patternry("run", "Go.", "--agent", "a.py:agent", *flags, cwd=tmp_path)
    assert done.returncode == 0
    assert "reached no model" in done.stderr
