"""The token, Host and Origin, sizes, and what a generated client can do to the API."""

import os
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import Direct
from patternry.evals import compare
from patternry.testing import ScriptedModel
from patternry.web.guards import MAX_BODY, MAX_DEPTH, host_name
from tests.web.rig import TOKEN, site

ECHO = ScriptedModel(lambda request: "2")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    home = tmp_path_factory.mktemp("site")
    compare([("1+1?", "2"), ("2+2?", "4")], {"a": Direct(model=ECHO)}, folder=home / "compare" / "sums")
    with site(home, models={"m": ECHO}, tools=["calculator", "clock"], hosts=["agents.example.com"]) as opened:
        yield opened


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x", b"Bearer \xe9"])
def test_every_documented_route_needs_the_token(client, header):
    paths = client.ok("GET", "/openapi.json")["paths"]
    routes = [(method, re.sub(r"{\w+}", "x", path)) for path, methods in paths.items() for method in methods]
    assert len(routes) > 20
    assert {client.request(*route, headers={"authorization": header}).status_code for route in routes} == {401}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:8765"}, 200),
        ({"host": "Agents.Example.com", "origin": "https://agents.example.com"}, 200),
        ({"host": "other.example.com"}, 403),
        ({"host": "localhost.example.com"}, 403),
        ({"origin": "https://other.example.com"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin(client, headers, status):
    assert [client.get(path, headers=headers).status_code for path in ("/", "/api/runs")] == [status] * 2


@given(st.text(max_size=300) | st.from_regex(r"[\[\]a-f0-9:.]{1,20}", fullmatch=True))
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
def test_a_host_name_is_all_of_its_header_but_the_port(header):
    name = host_name(header)
    assert name is None or name == f"[{header.lower()}]" or re.fullmatch(r"(:\d+)?", header.lower().removeprefix(name))


def test_every_reply_has_the_strict_policy(client):
    for path in ("/", "/static/js/main.js", "/api/runs", "/api/runs/none", "/nothing"):
        policy = client.get(path).headers["content-security-policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy, "http" in policy) == (True, False, False)


def test_size_and_nesting_are_limited(client):
    def save(content):
        return client.put("/api/agents/x", content=content, headers={"content-type": "application/json"})

    assert save(bytes(MAX_BODY + 1)).status_code == 413
    assert save(iter([bytes(MAX_BODY), b"x"])).status_code == 413
    for depth in (MAX_DEPTH + 1, 900, 100_000):
        deep = save(b'{"pattern": "direct", "models": ' + b"[" * depth + b"]" * depth + b"}")
        assert (deep.status_code, f"{MAX_DEPTH} levels" in deep.text) == (413, True)
    assert save(b'{"pattern": "direct", "instructions": "' + b'[\\"' * 1000 + b'"}').is_success


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff\xfe",
        b'{"agent": "\\ud800", "task": "Go"}',
        b'{"agent": "assistant", "task": "\\ud800\\u0000"}',
        b'{"agent": {"pattern": "direct", "name": "\\ud800"}, "task": "Go"}',
        b'{"agent": {"pattern": "lats", "exploration": NaN}, "task": "Go"}',
        b'{"agent": "assistant", "task": "Go", "limits": {"usd": Infinity}}',
        b'{"agent": {"pattern": "react", "max_steps": 1' + b"0" * 30 + b'}, "task": "Go"}',
        b'{"agent": {"pattern": "react", "max_steps": 1' + b"0" * 5000 + b'}, "task": "Go"}',
    ],
    ids=range(10),
)
def test_odd_bodies_are_no_server_error(client, body):
    reply = client.post("/api/runs", content=body, headers={"content-type": "application/json"})
    if reply.is_success:
        assert client.settled(reply.json()["run_id"])["status"] == "done"
    else:
        assert (reply.is_client_error, bool(reply.json()["error"]["message"])) == (True, True)


def test_a_reports_link_works_once_and_runs_no_script(client):
    assert [(report["name"], report["cases"]) for report in client.ok("GET", "/api/reports")] == [("sums", 2)]
    assert client.ok("GET", "/api/reports/sums")["candidates"][0]["correct"] == 1
    link = client.ok("POST", "/api/reports/sums/link")["url"]
    first, second = (client.get(f"/{link}", headers={"authorization": ""}) for _ in range(2))
    assert (first.status_code, second.status_code) == (200, 401)
    assert first.headers["content-security-policy"].startswith("sandbox; default-src 'none'")


def test_schemathesis_finds_no_server_error(client, tmp_path):
    """WEB_FUZZ_EXAMPLES sets how many requests it makes up for each route."""
    run_id = client.settled(client.start("assistant"))["run_id"]
    (tmp_path / "schemathesis.toml").write_text(
        f'[[operations]]\ninclude-path-regex = "/(steps|files?|fork|resume)"\nparameters = {{ run_id = "{run_id}" }}'
    )
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance,status_code_conformance"
    options = ["--checks", checks, "--max-examples", os.environ.get("WEB_FUZZ_EXAMPLES", "8"), "--seed", "1"]
    options += ["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all", "--request-timeout", "90"]
    options += ["--generation-database", "none", "--header", f"Authorization: Bearer {TOKEN}"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{client.url}/openapi.json", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout, done.stderr)
    assert done.returncode == 0
    assert int(re.search(r"(\d+) generated", done.stdout)[1]) > 200
