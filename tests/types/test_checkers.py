"""mypy and pyright follow the types in users' code."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from patternry.patterns import BUILT_IN
from tests.support import ROOT

PYRIGHT = {
    "typeCheckingMode": "standard",
    "enableTypeIgnoreComments": False,
    "extraPaths": [str(ROOT / "src")],
    "include": ["user_code.py"],
}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    names = [target.partition(":")[2] for target in BUILT_IN.values()]
    lines = [Path(__file__).with_name("user_code.py").read_text(), "import patternry"]
    for name in names:
        lines.append(f"assert_type(patternry.{name}(output=Invoice).run('task').output, Invoice | None)")
        lines.append(f"assert_type(patternry.{name}(instructions=for_user).run('task').output, Any)")
    path = tmp_path_factory.mktemp("types") / "user_code.py"
    path.write_text("\n".join(lines))
    return path


def check(*arguments):
    return subprocess.run([sys.executable, "-m", *map(str, arguments)], cwd=ROOT, capture_output=True, text=True)


def test_mypy(sample):
    done = check("mypy", "--strict", sample)  # which also reports an ignore that is not needed
    assert done.returncode == 0, done.stdout + done.stderr


def test_pyright(sample):
    sample.with_name("pyrightconfig.json").write_text(json.dumps(PYRIGHT))
    done = check("basedpyright", "--project", sample.parent, "--pythonpath", sys.executable, "--outputjson")
    found = json.loads(done.stdout)["generalDiagnostics"]
    wrong = {number for number, line in enumerate(sample.read_text().splitlines()) if "# type: ignore" in line}
    assert [each for each in found if each["range"]["start"]["line"] not in wrong] == []
    assert {each["range"]["start"]["line"] for each in found} == wrong
