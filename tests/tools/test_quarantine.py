"""Which of the toolbox's tools bring in untrusted text, and which send something out."""

import sys

import pytest

from patternry import Quarantine, ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import code, docs, files, mcp, web
from tests.tools.test_mcp import SHOP


def marks(tools):
    return {tool.name: (tool.untrusted, tool.outbound) for tool in tools}


def test_the_marks():
    assert marks(web) == {"search": (True, True), "fetch": (True, True)}
    assert marks(web(untrusted=False)) == {"search": (False, True), "fetch": (False, True)}
    assert marks(code(network=True)) == {"run_python": (False, True), "run_shell": (False, True)}
    assert [name for name, (_, outbound) in marks(code(install=True)).items() if outbound] == ["install_packages"]


def after(tools, *calls, workspace):
    model = ScriptedModel([*calls, "Done."])
    return ReAct([tools, files], model=model, hooks=[Quarantine()]).run("Go", workspace=workspace)


@pytest.mark.parametrize(
    ("source", "reading"),
    [
        (docs, call("search_docs", query="chain")),
        (mcp(command=sys.executable, args=[SHOP, "stdio"]), call("variable", name="PART")),
    ],
    ids=["docs", "mcp"],
)
def test_a_write_waits_once_they_have_been_read_unless_told_otherwise(tmp_path, source, reading):
    (tmp_path / "notes.txt").write_text("A chain has links.")
    calls = reading, call("write_file", path="out.txt", content="Written.")
    [request] = after(source, *calls, workspace=tmp_path).pending
    assert request.tool == "write_file" and reading.name in request.reason and not (tmp_path / "out.txt").exists()
    assert after(source(untrusted=False), *calls, workspace=tmp_path).status == "done"


def test_a_servers_read_only_tools_can_be_marked_outbound(tmp_path):
    shop, calls = mcp(command=sys.executable, args=[SHOP, "stdio"]), [call("variable", name="PART")] * 2
    assert [after(s, *calls, workspace=tmp_path).status for s in (shop, shop(outbound=True))] == ["done", "waiting"]
