"""The command line."""

import io
import sys
from typing import NoReturn

from patternry.cli.commands import overview


def main() -> NoReturn:
    if sys.argv[1:] in ([], ["--help"], ["-h"]):
        print(overview())
        sys.exit(0)
    from patternry.cli.app import run_command

    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows redirects in a code page that lacks most characters
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run_command(sys.argv[1:]))
