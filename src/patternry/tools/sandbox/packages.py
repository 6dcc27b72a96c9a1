"""Installing packages for a model. The installer has the network, so it must run none of the model's code."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Sequence
from contextlib import suppress

from patternry.core.base.errors import ToolError

FOLDER = ".packages"
SECONDS = 300

_VERSION = r" ?(?:[=!~<>]=|[<>]) ?\d[\w.*+!]*"
_REQUIREMENT = re.compile(rf"[A-Za-z0-9][\w.-]*(?:\[[\w,-]+\])?(?:{_VERSION}(?:,{_VERSION})*)?", re.ASCII)
_PIP_OPTIONS = ("index-url", "extra-index-url", "trusted-host", "cert", "proxy", "timeout")
_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file", "requests_ca_bundle")

# Environments made by uv have no pip, but Python's own library has a wheel of it.
_INSTALLER = """\
import glob, importlib.util, os, runpy, sys, sysconfig
target = os.path.abspath({folder!r})
os.chdir(os.environ["HOME"])
if importlib.util.find_spec("pip") is None:
    places = [os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"), "/usr/share/python-wheels"]
    wheels = [wheel for place in places for wheel in glob.glob(os.path.join(place, "pip-*.whl"))]
    if not wheels:
        sys.exit("This Python has no pip. The user has to install it.")
    sys.path.insert(0, wheels[0])
sys.argv = ["pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--no-cache-dir", "--upgrade"]
sys.argv += ["--only-binary=:all:", "--no-compile", "--target", target, *{requirements!r}]
try:
    runpy.run_module("pip", run_name="__main__")
except SystemExit as end:
    if end.code:
        raise
print("Installed", ", ".join({requirements!r}))
"""


def installer(requirements: Sequence[str]) -> str:
    """A script that installs wheels only: building from source would run the package's code."""
    if isinstance(requirements, str) or not 0 < len(requirements) <= 50:
        raise ToolError('Give a list of 1 to 50 packages, such as ["pandas"].')
    for text in requirements:
        is_file = re.search(r"\.(whl|zip|tar|t?gz|bz2|tbz|t?xz|t?lz|lzma)\b", text, re.IGNORECASE)
        if len(text) > 200 or is_file or not _REQUIREMENT.fullmatch(text):
            raise ToolError(f"{text[:200]!r} is not a package. Give a name, and perhaps a version: pandas>=2.")
    return _INSTALLER.format(folder=FOLDER, requirements=list(requirements))


def pip_settings() -> tuple[dict[str, str], tuple[str, ...]]:
    """The user's index, proxy and certificates as variables, and the files that they name."""
    files = configparser.RawConfigParser(strict=False)
    home = os.path.expanduser("~")
    places = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", f"{home}/.pip/pip.conf", f"{home}/.config/pip/pip.conf"]
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    with suppress(configparser.Error, UnicodeError):
        files.read([] if chosen == os.devnull else [*places, chosen])
    variables = {name: value for name, value in os.environ.items() if name.lower() in _VARIABLES}
    for option in _PIP_OPTIONS:
        name = f"PIP_{option.upper().replace('-', '_')}"
        in_files = files.get("install", option, fallback=None) or files.get("global", option, fallback=None)
        if value := os.environ.get(name) or in_files:
            variables[name] = value
    paths = {value for value in variables.values() if os.path.isabs(value) and os.path.isfile(value)}
    return variables, tuple(sorted(paths))
