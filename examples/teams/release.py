"""An architect leads a developer, a tester and a deployer that needs a person's approval."""

import shutil

from patternry import CodeChat, Supervisor, ToolContext, tool

TASK = "Write slug.py, whose slug(title) turns 'Hello World' into 'hello-world'. Test it, then deploy it."

# Each has an executor of its own, and both work in the run's workspace.
developer = CodeChat(
    name="developer",
    description="Writes and fixes Python files.",
    instructions="Save a file by beginning its block with `# filename: NAME`.",
    max_turns=4,
)
tester = CodeChat(
    name="tester",
    description="Tests a file that the developer has written.",
    instructions="Import the module, check it with assert, and print 'passed'. Never change the module.",
    max_turns=4,
)


@tool(approval=True)
def deployer(filename: str, context: ToolContext) -> str:
    """Deploy a file that has passed its tests."""
    written = sorted(path.name for path in context.workspace.glob("*.py") if not path.is_symlink())
    if filename not in written:
        raise ValueError(f"The files that can be deployed are {written}.")
    live = context.workspace / "live"
    live.mkdir(exist_ok=True)
    shutil.copy(context.workspace / filename, live)
    return f"{filename} is live."


agent = Supervisor(
    [developer, tester, deployer],
    name="architect",
    instructions="You are the architect. Nothing is deployed until the tester says that it passed.",
    max_turns=8,
)


def ask(request):
    if request.question:
        return input(f"{request.question} ")
    return input(f"Run {request.tool} with {request.arguments}? [y/N] ") == "y"


if __name__ == "__main__":
    print(agent.run(TASK, workspace="release", approve=ask).text)
