import pytest

from patternry import Chain, ReAct, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import docs, files
from tests.tools.helpers import pdf

SEARCH = call("search_docs", query="chain")


@pytest.fixture
def manuals(workspace):
    (workspace / "guide").mkdir()
    (workspace / "guide/Bike care (new).md").write_text(
        "# Tyres\nPump them.\n# Oil\nOil the chain (see oils.md).\nWipe it."
    )
    (workspace / "spec.pdf").write_bytes(pdf("Contents", "The chain has 116 links."))
    (workspace / "care.md").write_text("# Tyres\nPump them.\n# Oil\nOil the chain.\nWipe it.")
    (workspace / "prices.txt").write_text("A bell costs 5.")
    return docs(workspace, embeddings="none")


@pytest.mark.parametrize(
    ("answer", "caught"),
    [
        ("Oil it (care.md:3 (Oil)) and wipe it [care.md:5]. Source: spec.pdf, page 2", None),
        ("Oil it (guide/Bike care (new).md:3), as in (oils.md). See (https://example.com/a.html).", None),
        ("You could keep notes in notes.txt, at 12:30.", None),
        ("Oil it [Bike care (new).md] [see care.md] (See spec.pdf, p. 2) (or keep it in notes.txt).", None),
        ("Oil it [Warranty terms.docx] (Price list 2026.xlsx).", "Warranty terms.docx; Price list 2026.xlsx"),
        ("Oil it. Source: Shop rules.pdf, page 2", "Shop rules.pdf, page 2"),
        ("Pump them (care.md:1).", "care.md:1"),
        ("Oil it (care.md:30).", "care.md:30"),
        ("Oil it: `care.md, line 9`.", "care.md, line 9"),
        ("It has 116 links (spec.pdf, p. 7).", "spec.pdf, p. 7"),
        ("A bell costs 5.\n\n**Source:** prices.txt", "prices.txt"),
        ("Oil it [bikecare.md] [Warranty.PDF, page 2].", "bikecare.md; Warranty.PDF, page 2"),
    ],
)
def test_a_citation_that_no_search_returned_is_caught(manuals, caplog, answer, caught):
    result = ReAct([manuals], model=ScriptedModel([SEARCH, answer])).run("Go")
    assert (result.status, result.text) == ("done", answer)
    assert [record.message.rpartition("returned: ")[2] for record in caplog.records] == (
        [f"{caught}."] if caught else []
    )


@pytest.mark.parametrize(
    ("cited", "status"),
    [
        ("Chain terms.txt", "done"),
        ("Our Chain terms.txt", "done"),
        ("see terms.txt", "done"),
        ("Bell terms.txt", "needs_human"),
    ],
)
def test_a_name_with_spaces_is_more_than_its_last_word(workspace, cited, status):
    (workspace / "shop").mkdir()
    (workspace / "shop/Chain terms.txt").write_text("A chain lasts a year.")
    tools = [docs(workspace, embeddings="none", citations="block")]
    assert ReAct(tools, model=ScriptedModel([SEARCH, f"A year [{cited}]."])).run("Go").status == status


def test_it_can_hold_the_answer_back_even_if_nothing_was_searched(manuals):
    agent = ReAct([manuals(citations="block")], model=ScriptedModel(["Oil it (care.md:3)."]))
    result = agent.run("Go")
    assert result.status == "needs_human" and "care.md:3" in result.reason and "Oil it" not in result.text


def test_a_file_that_another_tool_read_may_be_cited(manuals, workspace):
    model = ScriptedModel([call("read_file", path="prices.txt"), "It costs 5 (prices.txt:1)."])
    assert ReAct([manuals(citations="block"), files], model=model).run("Go", workspace=workspace).status == "done"


@pytest.mark.parametrize(("line", "status"), [(4, "done"), (1, "needs_human")])
def test_what_a_member_found_before_a_wait_or_in_an_earlier_turn_counts(manuals, tmp_path, line, status):
    order = tool(lambda: "Ordered.", name="order", approval=True)
    model = ScriptedModel([SEARCH, call("order"), "Found.", f"Oil it (care.md:{line})."])
    team = Chain([ReAct([manuals(citations="block"), order]), ReAct()], model=model)
    waiting = team.run("Go", store=tmp_path / "runs.db")
    assert (
        team.resume(waiting.run_id, store=tmp_path / "runs.db", decisions={waiting.pending[0].id: True}).status
        == status
    )

    agent = ReAct([manuals(citations="block")], model=ScriptedModel([SEARCH, "Oil it.", f"In care.md:{line}."]))
    turns = [agent.run(text, session="one", store=tmp_path / "runs.db") for text in ("How?", "Where is that?")]
    assert turns[1].status == status
