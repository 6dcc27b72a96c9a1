import asyncio
import os
import subprocess
import sys
import uuid
import zipfile

import pytest

from patternry import ConfigError, ReAct, ToolError
from patternry.testing import ScriptedModel, call
from patternry.tools import code
from tests.support import program
from tests.tools.helpers import processes_named, told, wait_for

LEVELS = ["bubblewrap", "monty"]


@pytest.fixture(autouse=True)
def _bubblewrap():
    program("bwrap")


@pytest.fixture
def marker():
    return f"marker-{uuid.uuid4().hex}"


def leave_a_process(marker):
    sleeper = ["-c", "import time; time.sleep(600)", marker]
    return f"import subprocess, sys\nsubprocess.Popen([sys.executable, *{sleeper}], start_new_session=True)\n"


def test_python_and_shell_share_the_workspace_with_the_file_tools(workspace):
    said = told(
        ["code", "files"],
        call("write_file", path="helper.py", content="ANSWER = 'blåbær'"),
        call("run_python", code="import helper; open('out.txt', 'w').write(helper.ANSWER)"),
        call("run_shell", command="cat out.txt; echo ' and more' >&2; exit 3"),
        call("run_python", code="1 / 0"),
        workspace=workspace,
    )
    assert said[1].text == "(It ran and printed nothing.)"
    assert said[2].text == "Exit code 3\nblåbær and more"
    assert said[3].text.endswith("ZeroDivisionError: division by zero")
    assert (workspace / "out.txt").read_text(encoding="utf-8") == "blåbær"


@pytest.mark.parametrize("level", LEVELS)
async def test_files_outside_can_be_neither_read_nor_written(level, workspace, marker):
    secret = workspace.parent / "secret.txt"
    secret.write_text(marker)
    (workspace / "link").symlink_to(secret)
    (workspace / "inside.txt").write_text("visible")
    probe = "from pathlib import Path\nprint(Path({!r}).{})"
    assert (await code(level).run(probe.format("inside.txt", "read_text()"), workspace)).text == "visible"
    for path in (str(secret), "../secret.txt", "link"):
        read = await code(level).run(probe.format(path, "read_text()"), workspace)
        assert not read.ok and marker not in read.output
        await code(level).run(probe.format(path, "write_text('changed')"), workspace)
    await code(level).run(probe.format(str(workspace.parent / "new.txt"), "write_text('new')"), workspace)
    assert secret.read_text() == marker
    assert sorted(os.listdir(workspace.parent)) == ["secret.txt", "workspace"]


@pytest.mark.parametrize("level", LEVELS)
async def test_variables_stay_outside(level, workspace, marker, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", marker)
    done = await code(level).run("import os\nprint('ran')\nprint(os.getenv('TEST_SECRET'))", workspace)
    assert done.output.startswith("ran") and marker not in done.output


async def test_no_process_inside_holds_a_variable_from_outside(workspace, marker, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", marker)
    done = await code(env={"GIVEN": "yes"}).run("cat /proc/[0-9]*/environ", workspace, "shell")
    assert "GIVEN=yes" in done.output and marker not in done.output


async def test_the_system_is_read_only_and_no_capability_is_left(workspace):
    source = """
import os, sys
print([bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in ("/", "/usr", "/proc", sys.prefix + "/lib", ".")])
print({line.split()[1] for line in open("/proc/self/status") if line.startswith("Cap")}, os.environ["HOME"])
"""
    assert (await code.run(source, workspace)).text == "[True, True, True, True, False]\n{'0000000000000000'} /tmp"


async def test_the_network_is_there_only_when_allowed(workspace, site):
    source = f"import urllib.request as r\nprint(r.urlopen({site.serve('/', 'hello')!r}, timeout=30).read())"
    for level in LEVELS:
        assert not (await code(level).run(source, workspace)).ok
    assert not site.requests
    assert (await code(network=True).run(source, workspace)).text == "b'hello'"


HOGS = {
    "time": ("while True: pass", {"seconds": 1}, "ran for more than 1 seconds"),
    "memory": ("kept = []\nwhile True: kept.append('x' * 10_000_000)", {"memory_mb": 100}, "more than 100 MB"),
    "output": ("while True: print('x' * 10_000)", {}, "printed too much"),
}


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("limit", HOGS)
def test_a_hog_ends_in_a_message_and_leaves_no_process(level, limit, workspace, marker):
    source, settings, message = HOGS[limit]
    source = (leave_a_process(marker) if level == "bubblewrap" else "") + source
    [said] = told([code(level, **settings)], call("run_python", code=source), workspace=workspace)
    assert message in said.text.splitlines()[-1]
    assert len(said.text) < 11_000
    assert not processes_named(marker)


async def test_memory_is_counted_over_all_processes(workspace):
    source = "import os, time\nos.fork(); os.fork()\nkept = b'x' * 60_000_000\ntime.sleep(600)"
    assert (await code(memory_mb=150).run(source, workspace)).limit == "memory"


async def test_processes_are_limited(workspace):
    done = await code(processes=10).run("for i in $(seq 40); do sleep 600 & done; wait", workspace, "shell")
    assert done.limit == "processes" or "fork" in done.output


async def test_a_file_cannot_outgrow_its_limit(workspace):
    assert not (await code(file_mb=1).run("open('big', 'wb').write(bytes(3_000_000))", workspace)).ok
    assert (workspace / "big").stat().st_size == 1 << 20


async def test_a_background_process_ends_with_the_call(workspace, marker):
    assert (await code.run(leave_a_process(marker), workspace)).ok
    assert not processes_named(marker)


async def test_cancelling_ends_the_process_tree(workspace, marker):
    running = asyncio.create_task(code(seconds=600).run(leave_a_process(marker) + "while True: pass", workspace))
    await asyncio.to_thread(wait_for, lambda: processes_named(marker))
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert not processes_named(marker)


def test_the_tree_dies_with_its_program(workspace, marker):
    (workspace / "job.py").write_text(leave_a_process(marker) + "import time; time.sleep(600)")
    script = "import asyncio; from patternry.tools import code; asyncio.run(code(seconds=600).run('import job', '.'))"
    with subprocess.Popen([sys.executable, "-c", script], cwd=workspace) as parent:
        wait_for(lambda: processes_named(marker))
        parent.kill()
    wait_for(lambda: not processes_named(marker))


@pytest.mark.parametrize("level", LEVELS)
async def test_a_read_only_sandbox_writes_nothing(level, workspace):
    sandbox = code(level, read_only=True)
    assert not (await sandbox.run("from pathlib import Path\nPath('a').write_text('a')", workspace)).ok
    assert not os.listdir(workspace)
    assert sandbox["run_python"].read_only and not code(level)["run_python"].read_only


async def test_the_chosen_interpreter_brings_its_packages_and_cannot_be_changed(workspace):
    environment = workspace / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "mine.py").write_text("NAME = 'mine'")
    sandbox = code(python=environment)
    assert (await sandbox.run("import mine; print(mine.NAME)", workspace)).text == "mine"
    assert "Read-only" in (await sandbox.run("open('venv/planted.py', 'w')", workspace)).text
    with pytest.raises(ConfigError, match="no Python at"):
        await code(python="/no/such/python").run("1", workspace)


async def test_listed_paths_are_readable_only(workspace):
    data = workspace.parent / "data.csv"
    data.write_text("a,b")
    done = await code(readable=[data]).run(f"cat {data}; echo x > {data}", workspace, "shell")
    assert done.output.startswith("a,b") and data.read_text() == "a,b"


def test_a_package_is_installed_into_the_workspace(workspace, site, monkeypatch):
    wheel = workspace.parent / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "VALUE = 7")
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    site.serve("/tiny/", f'<a href="{site.serve(f"/{wheel.name}", wheel.read_bytes(), "application/zip")}">tiny</a>')
    for name in [name for name in os.environ if name.startswith("PIP_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", site.url)
    said = told(
        [code(install=True)],
        call("install_packages", names=["--pre"]),
        call("install_packages", names=[f"tiny @ {site.url}/{wheel.name}"]),
        call("install_packages", names=["tiny>=1"]),
        call("run_python", code="import tiny; print(tiny.VALUE)"),
        workspace=workspace,
    )
    assert [message.is_error for message in said] == [True, True, False, False]
    assert said[3].text == "7", said[2].text
    assert (workspace / ".packages/tiny.py").exists()
    assert "install_packages" not in [made.name for made in code]


async def test_without_bubblewrap_only_pure_python_runs(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    assert code.level == "monty"
    assert (await code.run("print(sum(n * n for n in range(10)))", workspace)).text == "285"
    assert "apt install bubblewrap" in (await code.run("import sqlite3", workspace)).text
    for refused in (code.run("echo > ran", workspace, "shell"), code(network=True).run("1", workspace)):
        with pytest.raises(ToolError, match="apt install bubblewrap"):
            await refused
    assert not os.listdir(workspace)


def test_with_the_sandbox_off_each_run_waits_for_a_person(workspace):
    model = ScriptedModel([call("run_shell", command="echo 1 > a"), call("run_python", code="open('b', 'w')"), "Done"])
    agent = ReAct([code("off")], model=model)
    first = agent.run("Go", workspace=workspace)
    assert first.status == "waiting" and not os.listdir(workspace)
    second = agent.resume(first.run_id, decisions={first.pending[0].id: True})
    assert second.status == "waiting" and os.listdir(workspace) == ["a"]
    assert agent.resume(first.run_id, decisions={second.pending[0].id: False}).status == "done"
    assert os.listdir(workspace) == ["a"]


@pytest.mark.parametrize(
    "settings",
    [
        {"isolation": "none"},
        {"seconds": 0},
        {"memory": 5},
        {"isolation": "monty", "network": True},
        {"isolation": "off", "read_only": True},
        {"isolation": "off", "approval": lambda code: "allow"},
    ],
)
def test_wrong_settings_are_refused(settings):
    with pytest.raises(ConfigError, match="code: "):
        code(**settings)
