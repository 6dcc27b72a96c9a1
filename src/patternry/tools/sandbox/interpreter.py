"""Where a Python interpreter and its packages are."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from patternry.core.base.errors import ConfigError

_QUESTION = "import json, sys; print(json.dumps([sys.executable, sys.prefix, sys.base_prefix]))"
# A prefix can be ~/.local or a project's root, so only these parts of it are shown.
_PARTS = ("bin", "lib", "lib64", "include", "pyvenv.cfg")
_CONDA_PARTS = ("share", "ssl", "etc", "libexec")


@dataclass(frozen=True)
class Python:
    executable: str
    paths: tuple[Path, ...]
    """What it has to read in order to run."""


@cache
def find_python(given: str | None) -> Python:
    executable, *prefixes = (sys.executable, sys.prefix, sys.base_prefix) if given is None else _ask(given)
    links = [Path(executable)]
    while links[-1].is_symlink():
        links.append(Path(os.path.normpath(links[-1].parent / links[-1].readlink())))
    roots = [*map(Path, prefixes), *(Path(prefix).resolve() for prefix in prefixes)]
    parts = [root / part for root in roots for part in _PARTS + _CONDA_PARTS * (root / "conda-meta").is_dir()]
    # A link on the way may reach the installation under another name, and Python then looks for its library there.
    parts += [link.parent.parent / p for link in links if link.parent.parent.resolve() in roots for p in _PARTS]
    parts += [link for link in links if not any(link.is_relative_to(part) for part in parts)]
    return Python(executable, tuple(path for path in dict.fromkeys(parts) if path.exists()))


def _ask(given: str) -> list[str]:
    place = os.path.expanduser(given)
    candidates = [os.path.join(place, inner) for inner in ("bin/python", "Scripts/python.exe", "python.exe")]
    program = next(filter(None, map(shutil.which, [place, *candidates])), None)
    if program is None:
        raise ConfigError(f"code: there is no Python at {given!r}. Give an interpreter or an environment's folder.")
    try:
        answer = subprocess.run([program, "-I", "-c", _QUESTION], capture_output=True, check=True, timeout=60)
        return [str(path) for path in json.loads(answer.stdout.splitlines()[-1])]
    except (OSError, subprocess.SubprocessError, ValueError, IndexError):
        raise ConfigError(f"code: {given!r} did not answer as a Python 3 interpreter does.") from None
