import json
import os
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from patternry import ConfigError, Limits, ReAct, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import mcp
from patternry.tools.mcp_config import read_servers
from patternry.tools.mcp_server import make_server, serve
from tests.tools.helpers import processes_named, told, wait_for

SHOP = str(Path(__file__).with_name("shop_server.py"))
AGENT = """
from patternry import Direct
from patternry.testing import ScriptedModel

def shout(request):
    print("A stray print must not break the protocol.")
    return request.messages[-1].text.upper()

agent = Direct(name="Loud one", description="Shouts.", model=ScriptedModel(shout))
"""


@contextmanager
def listening(*command, **options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([sys.executable, *(word.format(port=port) for word in command)], **options) as process:
        try:
            wait_for(is_up)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def test_a_published_server_from_the_usual_file(tmp_path, monkeypatch):
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "${ZONE:-UTC}"]}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"time": entry}}))
    monkeypatch.chdir(tmp_path)
    converted, incomplete, wrong = told(
        ["mcp"],
        call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo"),
        call("convert_time", time="12:00"),
        call("get_current_time", timezone="Mars/Olympus"),
    )
    assert "T21:00:00+09:00" in json.loads(converted.text)["target"]["datetime"]
    assert incomplete.is_error and "source_timezone" in incomplete.text
    assert wrong.is_error and "Mars/Olympus" in wrong.text


def test_approvals_and_limits_apply_and_the_server_ends_with_the_run(monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "hunter2")
    marker, asked = f"marker-{uuid.uuid4().hex}", []
    shop = mcp(command=sys.executable, args=[SHOP, marker], env={"GIVEN": "yes"}, approval=True, trusted=["variable"])
    said = told(
        [shop],
        call("variable", name="GIVEN"),
        call("variable", name="TEST_SECRET"),
        *(call("order", quantity=quantity) for quantity in (99, 2, 3)),
        approve=lambda pending: asked.append(pending.arguments) or pending.arguments["quantity"] < 10,
        limits=Limits(per_tool={"order": 1}),
    )
    assert [None if message.is_error else message.text for message in said] == ["yes", "unset", None, "Ordered 2", None]
    assert asked == [{"quantity": 99}, {"quantity": 2}]
    assert not processes_named(marker)


def test_a_failing_server_is_a_message_to_the_model():
    calls = [call("order", quantity=0), call("crash"), call("order", quantity=1)]
    failed, *gone = told([mcp(command=sys.executable, args=[SHOP, "stdio"])], *calls)
    assert failed.is_error and all(message.is_error and "The MCP server" in message.text for message in gone)


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "/mcp"), ("sse", "/sse")])
async def test_a_server_over_http(transport, path):
    with listening(SHOP, "{port}", transport) as url:
        shop = mcp(url + path, transport="sse" if transport == "sse" else "auto")
        async with shop(read_only=True, prefix="shop_").connect() as offered:
            assert [made.name for made in offered] == ["shop_variable"]
        hung, ordered = told([shop(seconds=4)], call("hang"), call("order", quantity=1))
        assert "timed out" in hung.text and ordered.text == "Ordered 1"
        with pytest.raises(ConfigError, match="Did you mean 'order'"):
            told([shop(only="ordr")])


def test_a_server_that_cannot_start_says_why(site):
    failures = {
        "not installed": mcp(command="no-such-program --flag"),
        "a missing key": mcp(command=sys.executable, args=["-c", "exit('a missing key')"]),
        "no answer in 0.5 seconds": mcp(command="sleep 600", seconds=0.5),
        "needs the variable NOT_SET": mcp(command="a", args=["${NOT_SET}"]),
        "Cannot connect": mcp(f"{site.url}/mcp?key=hunter2"),
    }
    for reason, source in failures.items():
        with pytest.raises(ConfigError, match=reason) as caught:
            ReAct([source], model=ScriptedModel([])).run("Go")
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = """{ // mine\r\n "servers": {"a": {"url": "http://a.example/*x*/,]",}, /* old */
        "b": {"command": "b", "args": [80], "env": {"DEBUG": true}}, "c": {"command": "c", "disabled": true}}}"""
    (tmp_path / "mcp.json").write_text(text, encoding=encoding)
    a, b = read_servers(tmp_path / "mcp.json").values()
    assert (a.url, b.args, b.env) == ("http://a.example/*x*/,]", ("80",), {"DEBUG": "true"})


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 100_000, " " * 10_000_001, '{"mcpServers": {"a": {}}}', '{"servers": {"a": {"command": 1}}}'],
    ids=len,
)
def test_a_wrong_file_is_refused(tmp_path, text):
    (tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ConfigError):
        read_servers(tmp_path / "mcp.json")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('/*,]}"\\\n a')))
def test_what_looks_like_a_comment_in_a_string_is_kept(tmp_path_factory, args):
    path = tmp_path_factory.getbasetemp() / "fuzzed.json"
    path.write_text(json.dumps({"mcpServers": {"a": {"command": "a", "args": args}}}) + "// end")
    assert read_servers(path)["a"].args == tuple(args)


async def test_the_official_client_uses_our_server(tmp_path):
    (tmp_path / "loud.py").write_text(AGENT)
    arguments = ["-m", "patternry", "serve", "--mcp", "--agent", "loud.py:agent"]
    async with Client(StdioServerParameters(command=sys.executable, args=arguments, cwd=tmp_path)) as client:
        [listed] = (await client.list_tools()).tools
        assert (listed.name, listed.description) == ("Loud_one", "Shouts.")
        result = await client.call_tool("Loud_one", {"task": "hello"})
        assert (result.content[0].text, result.structured_content["status"]) == ("HELLO", "done")
        assert (await client.call_tool("Loud_one", {})).is_error
        assert (await client.call_tool("other", {"task": "hello"})).is_error


def test_our_server_over_http_needs_its_token(tmp_path):
    (tmp_path / "loud.py").write_text(AGENT)
    command = ["-m", "patternry", "serve", "--mcp", "--agent", "loud.py:agent", "--port", "{port}"]
    with listening(*command, cwd=tmp_path, env=os.environ | {"PATTERNRY_TOKEN": "a-long-enough-token"}) as url:
        source = mcp(f"{url}/mcp", headers={"Authorization": "Bearer a-long-enough-token"})
        text, data = told([source], call("Loud_one", task="hello"))[0].text.splitlines()
        assert (text, json.loads(data)["status"]) == ("HELLO", "done")
        with pytest.raises(ConfigError, match="401"):
            told([source(headers={"Authorization": "Bearer wrong"})])
    with pytest.raises(ConfigError, match="Give a token"):
        serve(ReAct(), transport="http", host="0.0.0.0")


async def test_a_client_is_told_of_an_approval_and_cannot_give_it():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay", approval=True)
    async with Client(make_server(ReAct([pay], model=ScriptedModel([call("pay")])))) as client:
        result = await client.call_tool("react", {"task": "Pay", "approve": True})
    assert "approve pay" in result.content[0].text and result.structured_content["status"] == "waiting" and not paid
