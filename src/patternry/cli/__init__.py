"""The command line."""

import io
import os
import signal
import sys
from typing import NoReturn

from patternry.cli.interrupts import INTERRUPTED, is_interrupt


def main() -> NoReturn:
    try:
        code = _run()
        _leave_on_ctrl_c()
    except KeyboardInterrupt:
        code = INTERRUPTED
        _leave_on_ctrl_c()
    sys.exit(code)


def _run() -> int:
    usual = _leave_on_ctrl_c()
    from patternry.cli.commands import overview

    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        print(overview())
        return 0
    import logging

    from patternry.cli.app import run_command

    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects in a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.unraisablehook = _unraisable
    logging.getLogger("asyncio").addFilter(lambda record: not (record.exc_info and is_interrupt(record.exc_info[1])))
    if usual:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return run_command(sys.argv[1:])


def _leave_on_ctrl_c() -> bool:
    """For before and after the command, when there is nothing to wind up. False if Ctrl-C is to be ignored."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        return False
    signal.signal(signal.SIGINT, lambda *_: os._exit(INTERRUPTED))
    return True


def _unraisable(report: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C in a finaliser reaches no handler, so Python would print it and carry on."""
    if is_interrupt(report.exc_value):
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(report)
