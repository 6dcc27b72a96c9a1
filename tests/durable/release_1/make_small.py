"""Made small.db.xz, when run on release 0.1 (4808a18). Never run it on a later one."""

import lzma
import sqlite3
import tempfile
from pathlib import Path

from patternry import Autonomous, Direct, LLMCompiler, ReAct, ReWOO, Router, Supervisor, tool
from patternry.testing import ScriptedModel

FOLDER = Path(__file__).parent
PLAN = {"calls": [{"tool": "look", "arguments": {"name": "a"}}, {"tool": "pay", "arguments": {"cents": 2}}]}


def look(name: str) -> str:
    raise KeyError(name)


@tool(approval=True)
def pay(cents: int) -> str:
    return "Paid."


def small(*turns):
    def respond(request):
        return turns[min(len(turns) - 1, sum(message.role == "assistant" for message in request.messages))]

    return ScriptedModel(respond, native_tools=False)


def command(tool_name, **args):
    return {"thoughts": {"text": "Next."}, "tool": {"name": tool_name, "args": args}}


def agents():
    tools, planner = [look, pay], {"planner": small(PLAN)}
    payer = ReAct([pay], name="payer", model=small({"tool": "pay", "arguments": {"cents": 2}}, {"answer": "Done."}))
    commands = command("look", name="a"), command("pay", cents=2), command("finish", response="Done.")
    orders = {"selected": "look", "task": "a"}, {"selected": "payer", "task": "Pay."}
    joiner = ScriptedModel(lambda request: {"answer": "Done."} if request.schema else "Done.", native_tools=False)
    return {
        "autonomous": Autonomous(tools=tools, model=small(*commands)),
        "rewoo": ReWOO(tools=tools, model=small("Done."), models=planner),
        "llm-compiler": LLMCompiler(tools=tools, model=joiner, models=planner),
        "supervisor": Supervisor([payer, tool(look)], model=small(*orders, {"answer": "Done.", "complete": True})),
        "router": Router({"pay": payer, "other": Direct()}, model=small("pay")),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "runs.db")
        for name, agent in agents().items():
            for status, approve in {"done": lambda _: True, "waiting": None}.items():
                assert agent.run("Pay", store=store, approve=approve, run_id=f"{name} {status}").status == status
        sqlite3.connect(store).execute("vacuum into ?", [f"{folder}/copy.db"])
        (FOLDER / "small.db.xz").write_bytes(lzma.compress(Path(folder, "copy.db").read_bytes()))
