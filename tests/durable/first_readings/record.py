"""Replies that the first release read in another way. Run on that release, this writes runs.db beside itself."""

from pathlib import Path

from patternry import Autonomous, Direct, GroupChat, LLMCompiler, ReAct, tool
from patternry.testing import ScriptedModel

STORE = Path(__file__).with_name("runs.db")
LEAKED = '<tool_call>{"name": "write_note", "arguments": {"text": "x"}}</tool_call>'


def write_note(text: str) -> str:
    return f"Noted {text}"


def command(name, **args):
    return {"tool": {"name": name, "args": args}}


def agents(script=ScriptedModel):
    ann, bob = Direct(name="ann", model=script(["TERMINATE\n42"])), Direct(name="bob", model=script(["43 TERMINATE"]))
    misspelt = [command("Write Note", text="x"), command("write_note", text="x")]
    return {
        "leak": ReAct([write_note], model=script([LEAKED])),
        "label": ReAct([write_note], protocol="text", model=script(["• TOOL: write_note\nANSWER: 9"])),
        "plan": LLMCompiler([write_note], model=script(['1. write-note("x")', '2. write_note("x")', "Done."])),
        "stop-word": GroupChat([ann, bob], "round_robin"),
        "waiting": Autonomous([tool(write_note, approval=True)], model=script(misspelt)),
    }


if __name__ == "__main__":
    for name, agent in agents().items():
        print(name, agent.run("Note x", run_id=name, store=STORE).status)
