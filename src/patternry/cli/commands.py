"""The table of commands. It imports none of them, nor the parser, so that `patternry --help` is instant."""

COMMANDS = {
    "Run": {
        "run": ("run", "Run an agent on a task."),
        "chat": ("chat", "Talk with an agent."),
        "patterns": ("patterns", "List the patterns, or show one's fields and prompts."),
        "check": ("check", "Try each feature against a live model."),
        "serve": ("serve", "Start the web UI and HTTP API, or an MCP server."),
    },
    "Stored runs": {
        "runs": ("runs", "List runs."),
        "show": ("runs", "Show a run's steps, or a session's messages."),
        "send": ("runs", "Add a message to a run under way."),
        "resume": ("resume", "Go on with a run."),
        "approve": ("resume", "Approve a call that a run is waiting for."),
        "deny": ("resume", "Deny a call that a run is waiting for."),
        "replay": ("resume", "Run a recorded run again, offline."),
        "fork": ("resume", "Start a new run from a step of an old one."),
        "spend": ("spend", "Show money and tokens spent, and how budgets stand."),
        "export": ("runs", "Write a run as JSON Lines."),
        "delete": ("runs", "Delete runs, or a session."),
        "prune": ("runs", "Delete old runs."),
        "memory": ("memory", "List or delete what agents remember of a user."),
    },
    "Measure": {
        "compare": ("compare", "Find the best pattern for a data set."),
        "optimize": ("optimize", "Find the cheapest agent that is as good as the best model."),
        "tune": ("tune", "Improve an agent's prompts against a data set."),
        "cases": ("cases", "Turn stored runs into a data file."),
        "rubric": ("rubric", "Check a review rubric against its golden cases."),
    },
    "Cluster": {
        "worker": ("cluster", "Work on runs from Temporal."),
        "submit": ("cluster", "Queue a run for the workers."),
    },
}
"""By group and name: the module of each, and what it does."""


def overview() -> str:
    lines = ["Usage: patternry COMMAND", "", "Every LLM agent pattern on one small runtime."]
    for title, commands in COMMANDS.items():
        lines += ["", title, *(f"  {name:10}{summary}" for name, (_, summary) in commands.items())]
    lines += ["", "Add --help to a command for its options, or --traceback to see an error's origin."]
    return "\n".join([*lines, "patternry --version gives the version."])
