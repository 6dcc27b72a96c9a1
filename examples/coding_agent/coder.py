"""A coding agent that makes a folder's unittest tests pass. Usage: python coder.py FOLDER"""

import asyncio
import sys
from pathlib import Path

from patternry import Limits, ReAct, ToolContext, tool
from patternry.tools import Sandbox, files

TASK = "A test fails. Find the fault in the code, and fix it."
SANDBOX = Sandbox(isolation="bubblewrap", read_only=True)  # the tests run code that a model wrote


@tool(read_only=True)
async def run_tests(context: ToolContext) -> str:
    """Run the tests and see which fail."""
    return (await SANDBOX.run("python -m unittest", context.workspace, "shell")).text


def spare_the_tests(path: str) -> str:
    return "deny" if Path(path).name.lower().startswith("test") else "ask"


project = files(approval=spare_the_tests)
coder = ReAct(
    tools=[project, project["edit_file"], run_tests],  # picking edit_file says that our callback knows of it
    instructions="Run the tests first. Read the code that they call, and change as little as you can with edit_file. "
    "Run the tests again before you answer.",
    max_steps=16,
    limits=Limits(model_calls=20),
)


def show_and_approve(request) -> bool:
    for line in request.diff.splitlines():
        print(line if line.expandtabs().isprintable() else ascii(line))  # no control character reaches the terminal
    return True


def main() -> int:
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Name the folder to work in: python coder.py FOLDER")
    result = coder.run(TASK, workspace=sys.argv[1], approve=show_and_approve)
    passed = asyncio.run(SANDBOX.run("python -m unittest", sys.argv[1], "shell")).exit_code == 0
    print(f"Status: {result.status}, after {result.usage.model_calls} model calls. {result.text!r}")
    print("The tests pass." if passed else "The tests still fail.")  # whatever the model says
    return 0 if passed else 3


if __name__ == "__main__":
    sys.exit(main())
