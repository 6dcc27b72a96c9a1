import json
import os
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from patternry import CodeAct, ConfigError, ReAct, replay
from patternry.testing import ScriptedModel, call
from patternry.tools import mcp, searchable, stay_connected
from tests.support import patternry
from tests.tools.helpers import processes_named, told, wait_for

COUNTER = str(Path(__file__).with_name("counting_server.py"))
AGENT = """
from patternry import ReAct
from patternry.testing import ScriptedModel, call

def respond(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("count")

agent = ReAct(["mcp"], name="counter", model=ScriptedModel(respond))
"""


@pytest.fixture
def marker():
    marker = uuid.uuid4().hex
    yield marker
    assert not processes_named(marker)


def counter(marker, **settings):
    return mcp(command=sys.executable, args=[COUNTER, marker], **settings)


def said(server, *names):
    return [message.text for message in told([server], *map(call, names))]


def count(request):
    return request.messages[-1].text if request.messages[-1].role == "tool" else call("count")


def test_runs_share_a_server_until_the_last_block_ends(marker):
    threads = threading.active_count()
    with stay_connected():
        with stay_connected():
            assert said(counter(marker), "count") == ["call 1"]
        assert said(counter(marker, only=["count"]), "count") == ["call 2"]
        assert said(counter(marker, per_run=True), "count") == ["call 1"]
        assert len(processes_named(marker)) == 1
    assert not processes_named(marker)
    wait_for(lambda: threading.active_count() <= threads)
    assert said(counter(marker), "count") == ["call 1"]


async def test_runs_that_start_together_share_one(marker):
    async with stay_connected():
        results = await ReAct([counter(marker)], model=ScriptedModel(count)).amap(["Count"] * 5)
    assert sorted(result.text for result in results) == [f"call {n}" for n in range(1, 6)]


def test_one_that_died_between_runs_is_started_before_the_next(marker, caplog):
    with stay_connected():
        said(counter(marker), "count", "count")
        os.kill(*processes_named(marker), signal.SIGKILL)
        assert said(counter(marker), "count") == ["call 1"]
    assert "started again" in caplog.text


def test_in_mid_run_the_model_hears_of_it_and_the_call_is_not_repeated(marker):
    with stay_connected():
        _, crashed, after, later = said(counter(marker), "count", "crash", "count", "count")
    assert "may or may not have taken effect" in crashed
    assert after.endswith("What it held in memory is gone.]\ncall 1") and later == "call 2"


def test_one_that_hangs_is_replaced(marker):
    with stay_connected():
        said(counter(marker), "count")
        os.kill(*processes_named(marker), signal.SIGSTOP)
        assert said(counter(marker, seconds=5), "count") == ["call 1"]
        assert len(processes_named(marker)) == 1


def test_one_that_could_not_start_is_tried_again_by_the_next_run(marker, tmp_path):
    server = mcp(command=sys.executable, args=[str(tmp_path / "late.py"), marker])
    with stay_connected():
        for _ in range(2):
            with pytest.raises(ConfigError, match="No such file"):
                said(server, "count")
        (tmp_path / "late.py").write_text(Path(COUNTER).read_text())
        assert said(server, "count") == ["call 1"]


def test_a_searchable_server_replays_without_it(marker, tmp_path):
    model = ScriptedModel([call("find_tools", query="count"), call("count"), "Done."])
    agent = ReAct(searchable(counter(marker)), model=model)
    with stay_connected():
        run_id = agent.run("Go", store=tmp_path / "runs.db").run_id
    assert [[spec.name for spec in r.tools] for r in model.requests[:2]] == [["find_tools"], ["find_tools", "count"]]
    assert replay(agent, run_id, store=tmp_path / "runs.db").text == "Done."


def test_code_gets_a_kept_servers_data(marker):
    with stay_connected(), ScriptedModel(["```python\nprint(tally()['calls'] + 41)\n```", "Done."]) as model:
        CodeAct([counter(marker)], model=model).run("Go")
    assert model.prompts[-1].rstrip().endswith("42")


@pytest.fixture
def project(tmp_path, marker):
    servers = {"counter": {"command": sys.executable, "args": [COUNTER, marker, "stubborn"]}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (tmp_path / "own.py").write_text(AGENT)
    return tmp_path


def test_chat_keeps_its_servers_from_turn_to_turn(project):
    done = patternry("chat", "--agent", "own.py:agent", cwd=project, stdin=b"One\nTwo\n")
    assert done.stdout.splitlines() == ["call 1", "call 2"], done.stderr


def test_serve_keeps_its_servers_and_ends_them_when_it_is_terminated(project):
    command = [sys.executable, "-m", "patternry", "serve", "--port", "0", "--agent", "own.py:agent"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, _, token = process.stdout.readline().split()[-1].partition("#token=")
            body = json.dumps({"model": "counter", "messages": [{"role": "user", "content": "Count"}]}).encode()
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            replies = [json.load(urlopen(Request(f"{address}v1/chat/completions", body, headers))) for _ in range(2)]
        finally:
            process.terminate()
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == ["call 1", "call 2"]
