"""The table of commands, and the one place where an error becomes a message and an exit code."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from patternry import __version__
from patternry.cli.terminal import say
from patternry.core.errors import ConfigError, PatternryError

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130

# The help is repeated here so that `--help` imports no command.
_COMMANDS = {
    "Run": {
        "run": ("run", "Run an agent on a task."),
        "patterns": ("patterns", "List the patterns, or show one's fields and prompts."),
        "check": ("check", "Try each feature against a live model."),
        "serve": ("serve", "Start the web UI and HTTP API, or an MCP server."),
    },
    "Stored runs": {
        "runs": ("runs", "List runs."),
        "show": ("runs", "Show a run's steps."),
        "resume": ("resume", "Go on with a run."),
        "approve": ("resume", "Approve a call that a run is waiting for."),
        "deny": ("resume", "Deny a call that a run is waiting for."),
        "replay": ("resume", "Run a recorded run again, offline."),
        "fork": ("resume", "Start a new run from a step of an old one."),
        "export": ("runs", "Write a run as JSON Lines."),
        "delete": ("runs", "Delete runs."),
        "prune": ("runs", "Delete old runs."),
    },
    "Measure": {
        "compare": ("compare", "Find the best pattern for a data set."),
        "tune": ("tune", "Improve an agent's prompts against a data set."),
        "rubric": ("rubric", "Check a review rubric against its golden cases."),
    },
    "Cluster": {
        "worker": ("cluster", "Work on runs from Temporal."),
        "submit": ("cluster", "Queue a run for the workers."),
    },
}


def _app() -> App:
    app = App(
        name="patternry",
        help="Every LLM agent pattern on one small runtime. Add --traceback to any command to see an error's origin.",
        version=__version__,
        help_format="plaintext",  # loading a Markdown renderer would double the time to the help
        result_action="return_value",
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=()),
    )
    for title, commands in _COMMANDS.items():
        group = Group.create_ordered(title)
        for place, (name, (module, summary)) in enumerate(commands.items()):
            app.command(f"patternry.cli.{module}:{name}", name=name, help=summary, group=group, sort_key=place)
    return app


def run_command(arguments: Sequence[str]) -> int:
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    tokens = [token for token in flags if token != "--traceback"] + list(arguments[len(flags) :])
    try:
        code = _app()(tokens, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if "--traceback" in flags:
            raise
        return _report(error)
    return code if isinstance(code, int) else 0


def _report(error: Exception) -> int:
    if isinstance(error, CycloptsError):
        say(f"Error: {error} See --help.", "red")
    elif isinstance(error, PatternryError):
        say(f"Error: {error}", "red")
    else:
        say(f"Error: {type(error).__name__}: {error}\nAdd --traceback to see where it came from.", "red")
    return WRONG_USAGE if isinstance(error, CycloptsError | ConfigError) else FAILED
