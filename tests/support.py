"""Helpers that many tests share."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent


def shared_data(name):
    """A path under the public data sets, which live beside the checkout."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the data set {name} is not in ../shared/data")
    return path


def requirements():
    """What the base install and the extras depend on."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return [Requirement(line) for group in groups for line in group if not line.startswith("patternry[")]


def program(name):
    path = shutil.which(name)
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


def self_signed(folder, name="IP:127.0.0.1"):
    """The files of a certificate for `name` and of its key."""
    files = folder / "certificate.pem", folder / "certificate.key"
    request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    request += f" -addext subjectAltName={name} -addext basicConstraints=critical,CA:FALSE"
    command = [program("openssl"), *request.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files


def patternry(*arguments, cwd, env=None, stdin=b""):
    """Run the command line as a user would. The output comes back as text."""
    command = [sys.executable, "-m", "patternry", *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), input=stdin, capture_output=True)
    return subprocess.CompletedProcess(command, done.returncode, done.stdout.decode(), done.stderr.decode())


def local_model(size="135M"):
    """The name of a small real model, fetched once and cached."""
    from patternry.models.local.weights import Unavailable, gguf_path

    source = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    try:
        gguf_path(source)
    except Unavailable as error:
        pytest.skip(f"the weights of {source} are absent: {error}")
    return f"local:{source}"
