"""A fork names the files that it cannot put back as they were."""

import pytest

from patternry import ReAct, ToolContext, fork
from patternry.testing import ScriptedModel, call
from patternry.tools import files


def tidy(context: ToolContext) -> None:
    (context.workspace / "a.txt").unlink()


WRITE = call("write_file", path="a.txt", content="1\r\n2\r\n")
REPLACE = call("write_file", path="a.txt", content="z")


@pytest.mark.parametrize(
    "calls",
    [
        [WRITE, call("tidy")],
        [WRITE, call("edit_file", path="a.txt", old="1\n2", new="3\n4"), REPLACE],
        [WRITE, call("edit_file", path="a.txt", old="1", new="3\n4"), REPLACE],
    ],
)
def test_a_file_that_cannot_be_rewound_is_named(tmp_path, caplog, calls):
    store = tmp_path / "runs.db"
    ReAct([files, tidy], model=ScriptedModel([*calls, "Done."])).run("Go", store=store, run_id="run")
    at = str(2 * len(calls) - 1)
    assert fork(ReAct([files, tidy], model=ScriptedModel(["Other."])), "run", at=at, store=store).text == "Other."
    assert f"as they were at step {at}: a.txt." in caplog.text
