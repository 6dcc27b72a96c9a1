"""Runs a command. It is the one place where an error becomes a message and an exit code."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from patternry import __version__
from patternry.cli.commands import COMMANDS
from patternry.cli.interrupts import INTERRUPTED, is_interrupt
from patternry.cli.terminal import say
from patternry.core.base.errors import ConfigError, PatternryError

FAILED, WRONG_USAGE = 1, 2


def _app() -> App:
    app = App(
        name="patternry",
        version=__version__,
        help_format="plaintext",  # loading a Markdown renderer would double the time to the help
        result_action="return_value",
        suppress_keyboard_interrupt=False,
        default_parameter=Parameter(negative=()),
    )
    for commands in COMMANDS.values():
        for name, (module, summary) in commands.items():
            app.command(f"patternry.cli.{module}:{name}", name=name, help=summary)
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
        if is_interrupt(error):
            return INTERRUPTED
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
