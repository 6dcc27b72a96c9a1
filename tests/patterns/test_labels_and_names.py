"""Labels, names and the stop word, however a model dresses them."""

import pytest

from agent_patterns.patterns import ReActAgent
from patternry import Autonomous, CodeChat, Direct, GroupChat, LLMCompiler, ReAct, ReWOO, Router, Supervisor, tool
from patternry.testing import ScriptedModel
from tests.leaked_calls import FORMS


def add(a: int, b: int) -> int:
    return a + b


def write_note(text: str) -> str:
    return f"Noted {text}"


def says(name, *replies):
    return Direct(name=name, model=ScriptedModel(replies))


def command(name, **args):
    return {"tool": {"name": name, "args": args}}


DRESSINGS = ["• **{}:**", "◦ {}:", "+ __{}__:", "— `{}`:", "🔧 {}:", "(1) **{}**:", "[{}]:", "{}：", "<b>{}:</b>"]


@pytest.mark.parametrize("label", [dressing.format for dressing in DRESSINGS], ids=DRESSINGS)
@pytest.mark.parametrize("arguments", ["INPUT", "ARGS"])
def test_a_dressed_action_runs_and_its_invented_answer_is_dropped(label, arguments):
    action = f'{label("TOOL")} add\n{label(arguments)} {{"a": 1, "b": 2}}\nANSWER: 9'
    result = ReAct([add], protocol="text", model=ScriptedModel([action, f"{label('ANSWER')} 3"])).run("1 + 2?")
    assert (result.text, result.state["steps"][0]["observation"]) == ("3", "3")


@pytest.mark.parametrize("name", ["[copy_writer]", "**Copy Writer**", "<copy-writer>", "@CopyWriter"])
def test_a_supervisor_selects_in_bullets(name):
    writer = says("copy_writer", "A poem.")
    model = ScriptedModel([f"• SELECTED: {name}\n• TASK: Write it", "• ANSWER: Done."])
    assert Supervisor([writer, says("critic")], model=model).run("A poem").text == "Done."
    assert "Write it" in writer.model.prompts[0]


@pytest.mark.parametrize("name", ["Write Note", "write-note", "WriteNote", "`write_note`", "write\\_note"])
def test_autonomous_knows_its_tools_by_any_spelling(name):
    model = ScriptedModel([command(name, text="x"), command("Finish", response="Done.")])
    result = Autonomous([write_note], model=model).run("Note x")
    assert (result.text, result.state["steps"][0]["observation"]) == ("Done.", "Noted x")


@pytest.mark.parametrize(
    ("pattern", "reply"),
    [
        (ReWOO, "• #E1 = Write Note[x]"),
        (LLMCompiler, '• 1. write-note("x")'),
        (lambda tools, model: ReAct(tools, protocol="text", model=model), "Action: Write Note[x]"),
    ],
)
def test_so_do_the_others(pattern, reply):
    model = ScriptedModel([reply, "Done."])
    assert pattern([write_note], model=model).run("Note x").text == "Done."
    assert "Noted x" in model.prompts[-1]


@pytest.mark.parametrize("reply", ["• **Action:** Write Note\n• **Action Input:** x", FORMS["hermes"]])
def test_so_does_the_drop_in(reply):
    model = ScriptedModel([reply, "• Final Answer: Done."])
    agent = ReActAgent({"thinking": model}, tools={"write_note": write_note, "add": add})
    assert agent.run("Go") == "Done."
    assert ("Observation: 3" if "add" in reply else "Observation: Noted x") in model.prompts[-1]


def test_a_name_that_fits_two_tools_runs_neither():
    tools = [write_note, tool(write_note, name="write-note")]
    model = ScriptedModel([command("Write Note", text="x"), command("finish", response="No.")])
    assert "Noted" not in Autonomous(tools, model=model).run("Note x").state["steps"][0]["observation"]


@pytest.mark.parametrize("reply", ["Tech Support", "That is one for tech-support."])
def test_a_route_is_known_by_any_spelling(reply):
    routes = {"tech_support": says("a", "Reboot."), "billing": says("b")}
    assert Router(routes, model=ScriptedModel([reply])).run("It broke").text == "Reboot."


@pytest.mark.parametrize(
    "reply", ["TERMINATE\n\nIt is 42.", "**TERMINATE**\r\nIt is 42.", "TERMINATE. It is 42.", "TERMINATE It is 42."]
)
def test_the_stop_word_counts_before_the_answer(reply, tmp_path):
    assert CodeChat(tmp_path, model=ScriptedModel([reply])).run("6 times 7?").text == "It is 42."
    assert GroupChat([says("ann", reply), says("bob")], "round_robin").run("6 times 7?").text == "It is 42."


@pytest.mark.parametrize(
    "reply", ["TERMINATE is the word.", "When done, say:\nTERMINATE\nNot yet.", "```\nTERMINATE\n```\nSee?"]
)
def test_a_mention_of_it_does_not(reply):
    assert GroupChat([says("ann", reply), says("bob", "Bye. TERMINATE")], "round_robin").run("Go").text == "Bye."
