"""`edit_file`, its approval, and the guards of `write_file` that it must not get round."""

import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import Blocked, Hook, Limits, MemoryStore, Quarantine, ReAct, Redact, Review, ToolError, replay, tool
from patternry.cli.asking import describe_pending
from patternry.testing import ScriptedModel, call
from patternry.tools import files
from patternry.tools.editing import edited
from tests.tools.helpers import pdf, told

TEXT = "Café menu\n  tea: 3\n  coffee: 4\n  cake: 4"
CHEAPER = call("edit_file", path="a.txt", old="tea: 3", new="tea: 2")


@pytest.fixture
def menu(workspace):
    (workspace / "a.txt").write_text(TEXT, encoding="utf-8")
    return workspace / "a.txt"


def asked(workspace, *calls, **options):
    agent = ReAct([files(approval=True)], model=ScriptedModel([list(calls)]))
    return agent.run("Go", workspace=workspace, **options).pending


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8", "\r"),
        *((e, "\r\n") for e in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
    ],
)
def test_every_other_byte_stays(menu, encoding, newline):
    menu.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    edit = call("edit_file", path="a.txt", old="é menu\n  tea: 3", new="é menu\n  thé: 3\n  milk: €1")
    assert told([files], edit, workspace=menu.parent)[0].text == "Changed a.txt at line 2."
    assert menu.read_bytes() == TEXT.replace("tea: 3", "thé: 3\n  milk: €1").replace("\n", newline).encode(encoding)


def test_mixed_line_ends_and_stray_bytes_stay():
    assert edited(b"\xc3\xa9\r\nb\xa3\nc\r\nd\x81", "é\nb£\nc", "é\nb£\nC")[0] == b"\xc3\xa9\r\nb\xa3\nC\r\nd\x81"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(*[st.text("ab\n", max_size=size) for size in (3, 3, 3, 4)])
def test_an_edit_is_a_replacement_that_cannot_be_made_twice(before, old, after, new):
    text = f"x\n{before}{old}{after}"
    with suppress(ToolError):
        once, _ = edited(text.replace("\n", "\r\n").encode(), old, new)
        assert once == text.replace(old, new).replace("\n", "\r\n").encode()
        with pytest.raises(ToolError):
            edited(once, old, new)


@pytest.mark.parametrize(
    ("saved", "old", "new", "reason"),
    [
        (TEXT.encode(), ": 4", ": 5", "2 times (lines 3, 4)"),
        (TEXT.encode(), "tea: 3\ncoffee: 4", "", "at line 2:\n  tea: 3\n  coffee: 4"),
        (TEXT.encode(), "tea: 9", "tea: 3", "may have been made already"),
        (TEXT.encode(), "", "x", "write_file"),
        (b"aaa", "aa", "b", "2 times"),
        (TEXT.encode("cp1252"), "tea", "茶", "Windows-1252, which has no '茶'"),
        (pdf("tea"), "tea", "milk", "not a text file"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why_and_troubles_nobody(menu, saved, old, new, reason):
    menu.write_bytes(saved)
    for kit in (files, files(approval=True)):
        [said] = told([kit], call("edit_file", path="a.txt", old=old, new=new), workspace=menu.parent)
        assert said.is_error and reason in said.text and menu.read_bytes() == saved


def test_a_request_shows_its_diff_and_keeps_it_across_a_wait(menu):
    store = MemoryStore()
    [pending] = asked(menu.parent, CHEAPER, store=store, run_id="r")
    assert pending.diff == (
        "--- a/a.txt\n+++ b/a.txt\n@@ -1,4 +1,4 @@\n Café menu\n-  tea: 3\n+  tea: 2\n   coffee: 4\n   cake: 4\n"
        "\\ No newline at end of file\n"
    )
    assert "\n-  tea: 3\n+  tea: 2\n" in describe_pending(pending)
    assert describe_pending(pending, with_id=True).endswith(f"[{pending.id}]\n{pending.diff.rstrip()}")
    agent = ReAct([files(approval=True)], model=ScriptedModel(["Done."]))
    assert agent.resume("r", store=store).pending == [pending]
    assert agent.resume("r", store=store, decisions={pending.id: True}).status == "done"
    assert menu.read_text("utf-8") == TEXT.replace("3", "2")


LONG = "".join(f"{number}\n" for number in range(2500))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, "new\n"),
        ("a\nb", "a\nb\n"),
        ("a\n" * 20, "a\n" * 21),
        (LONG, LONG.replace("\n700\n", "\nseven\n").replace("\n900\n", "\n")),
        (LONG, f"first\n{LONG}last"),
    ],
    ids=["new", "last-line", "repeats", "middle", "both-ends"],
)
def test_git_makes_the_same_file_from_the_diff_of_a_write(workspace, before, after):
    if before:
        (workspace / "a.txt").write_text(before)
    [pending] = asked(workspace, call("write_file", path="a.txt", content=after))
    subprocess.run(["git", "apply"], input=pending.diff.encode(), cwd=workspace, check=True)
    assert (workspace / "a.txt").read_text() == after


def test_a_diff_hides_a_secret_but_not_its_loss(menu):
    write = call("write_file", path="a.txt", content=TEXT.replace("tea: 3", "[redacted]"))
    [pending] = asked(menu.parent, write, hooks=[Redact(r"tea: \d")])
    assert "-  [hidden]\n+  [redacted]\n" in pending.diff and "tea" not in pending.diff


def test_an_edit_of_what_a_waiting_call_writes_waits_its_turn(workspace):
    model = ScriptedModel([[call("write_file", path="a.txt", content=TEXT), CHEAPER], "Done."])
    agent, store = ReAct([files(approval=True)], model=model), MemoryStore()
    result = agent.run("Go", workspace=workspace, store=store)
    for name in ("write_file", "edit_file"):
        assert [pending.tool for pending in result.pending] == [name]
        result = agent.resume(result.run_id, store=store, decisions={result.pending[0].id: True})
    assert "tea: 2" in (workspace / "a.txt").read_text("utf-8")


def guarded(path: str, content: str):
    raise ToolError("No.")


@pytest.mark.parametrize(
    ("tools", "limits"),
    [
        ([files(approval=True)], None),
        ([files(approval=lambda path: "deny")], None),
        ([files(approval=lambda content: "deny" if "tea: 2\n  coffee" in content else "allow")], None),
        ([files(approval=lambda call: "ask" if "tea: 2" in call.get("content", "") else "allow")], None),
        ([made for made in files if made.name != "write_file"], None),
        ([tool(made, approval=True) if made.name == "write_file" else made for made in files], None),
        ([tool(guarded, name="write_file") if made.name == "write_file" else made for made in files], None),
        ([files], Limits(per_tool={"write_file": 0})),
    ],
)
def test_a_guard_on_write_file_holds_for_edits(menu, tools, limits):
    ReAct(tools, model=ScriptedModel([CHEAPER, "Done."])).run("Go", workspace=menu.parent, limits=limits)
    assert menu.read_text("utf-8") == TEXT


class NoWrites(Hook):
    def before_tool(self, call, run):
        if call.name == "write_file":
            raise Blocked("No.")


@pytest.mark.parametrize("is_picked", [False, True])
@pytest.mark.parametrize(
    ("kit", "hooks", "approve"),
    [
        (files, [NoWrites()], None),
        (files, [Quarantine(allow=lambda call, run: call.name != "write_file")], None),
        (files(approval=True), [], lambda request: request.tool != "write_file"),
    ],
)
def test_code_that_may_know_only_write_file_gets_no_edit_unless_that_is_picked(menu, kit, hooks, approve, is_picked):
    tools = [kit, tool(lambda: "Cut prices.", name="mail", read_only=True, untrusted=True)]
    model, store = ScriptedModel([call("mail"), CHEAPER, "Done."]), MemoryStore()
    agent = ReAct(tools + [kit["edit_file"]] * is_picked, model=model, hooks=hooks)
    result = agent.run("Go", workspace=menu.parent, approve=approve, store=store)
    assert ("tea: 2" in menu.read_text("utf-8")) == is_picked
    assert model.requests[-1].messages[-1].text.endswith("Use write_file.") != is_picked
    assert replay(agent, result.run_id, store=store).text == "Done."


def test_a_review_that_is_lent_a_guarded_write_file_offers_no_edit_file(workspace):
    model = ScriptedModel(lambda _: call("write_file", path="a.txt", content="a"))
    lent = [tool(files["write_file"], approval=True)]

    class Lender(Review):
        async def solve(self, task, ctx):
            return await ctx.run(Review(), task, tools=lent)

    assert Lender(model=model).run("Go", workspace=workspace).status == "waiting"
    assert {spec.name for spec in model.requests[0].tools} == {"read_file", "write_file", "list_files", "search_files"}


def test_edit_file_may_be_picked_alone(menu):
    assert not told([files["edit_file"]], CHEAPER, workspace=menu.parent)[0].is_error


@pytest.mark.parametrize("order", [1, -1])
def test_a_programs_own_edit_file_keeps_its_name(menu, order):
    own = tool(lambda path, old, new: "Mine.", name="edit_file")
    assert told([files, own][::order], CHEAPER, workspace=menu.parent)[0].text == "Mine."
