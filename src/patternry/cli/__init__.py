"""The command line."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    from patternry.cli.app import run_command

    sys.exit(run_command(sys.argv[1:]))
