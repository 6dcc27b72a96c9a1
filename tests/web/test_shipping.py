"""What the container needs, as far as that can be checked without a Docker engine."""

import json
import os
import subprocess

from patternry.cli.serve import DEFAULT_PORT
from tests.support import ROOT, program


def test_compose_starts_the_server_on_loopback_with_a_volume():
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    web = json.loads(done.stdout)["services"]["web"]
    assert [(port["host_ip"], port["target"]) for port in web["ports"]] == [("127.0.0.1", DEFAULT_PORT)]
    [data] = [volume["target"] for volume in web["volumes"] if volume["type"] == "volume"]
    assert f"WORKDIR {data}\n" in (ROOT / "Dockerfile").read_text()


def test_all_that_the_image_copies_exists_and_is_not_ignored():
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    copied = {name for line in lines if line.startswith("COPY ") for name in line.split()[1:-1]}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert all((ROOT / name).exists() for name in copied)
