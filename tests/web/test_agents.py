"""Defining agents over HTTP, within what the server was started with."""

import pytest

from patternry import ConfigError, Direct, agentfile
from patternry.testing import ScriptedModel
from patternry.web import create_app
from tests.web.rig import TOKEN, site

STARTERS = ["assistant", "debate", "editor", "file-writer"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def client(home):
    with site(home, models={"m": ScriptedModel(lambda request: "Yes.")}, agents={"fixed": Direct()}) as opened:
        yield opened


def names(client):
    return [agent["name"] for agent in client.ok("GET", "/api/agents") if not agent["problem"]]


def test_starters_are_those_that_can_run_and_stay_deleted(tmp_path):
    with site(tmp_path / "all") as client:
        assert names(client) == STARTERS
        client.ok("DELETE", "/api/agents/debate")
    with site(tmp_path / "all") as client:
        assert "debate" not in names(client)
    with site(tmp_path / "bare", tools=[]) as client:
        assert [agent["name"] for agent in client.ok("GET", "/api/agents")] == ["debate", "editor"]


def test_a_saved_agent_is_an_ordinary_agent_file(client, home):
    members = [{"pattern": "direct", "name": "Ana María"}, {"pattern": "react", "name": "b", "tools": ["calculator"]}]
    definition = {
        "format": 1,
        "pattern": "dialogue",
        "instructions": 'Say "hi".\n\\ é',
        "members": members,
        "limits": {"usd": 0.5},
    }
    assert client.ok("PUT", "/api/agents/pair", definition)["definition"] == definition
    agent = agentfile.load(home / "agents" / "pair.toml")
    assert (agent.instructions, agent.members[0].name, agent.limits.usd) == ('Say "hi".\n\\ é', "Ana María", 0.5)
    assert client.get("/api/agents/pair/file").content == (home / "agents" / "pair.toml").read_bytes()
    assert client.put("/api/agents/pair", json={"pattern": "direct"}, headers={"if-none-match": "*"}).status_code == 412
    assert client.put("/api/agents/pair", json={"pattern": "dialog"}).status_code == 422
    assert client.ok("GET", "/api/agents/pair")["definition"] == definition


def test_every_pattern_on_offer_can_be_saved_with_its_forms_defaults(client):
    patterns = client.ok("GET", "/api/catalog")["patterns"]
    assert {"react", "storm", "supervisor", "review"} <= {pattern["name"] for pattern in patterns}
    assert "code-chat" not in {pattern["name"] for pattern in patterns}
    for pattern in patterns:
        defaults = {field["name"]: field["default"] for field in pattern["fields"] if field["default"] is not None}
        definition = {"pattern": pattern["name"], "prompts": pattern["prompts"], **defaults}
        assert client.ok("PUT", "/api/agents/each", definition)["pattern"] == pattern["name"]


def overreaching(home):
    code, data = home / "mine.py", home / "mine.toml"
    code.write_text(f"open({str(home / 'imported')!r}, 'w')")
    data.write_text('pattern = "direct"')
    react = {"pattern": "react"}
    return [
        {"pattern": f"{code}:Mine"},
        {"file": str(data)},
        {"pattern": "code-chat"},
        {"pattern": "CodeExecutor"},
        {"pattern": "review", "workspace": str(home)},
        {"pattern": "review", "rubric": str(data)},
        {"pattern": "checked", "rules": [f"{code}:rule"]},
        {"pattern": "checked", "judge": "openai:other"},
        {"pattern": "vote", "agent": {"python": f"{code}:agent"}},
        {"pattern": "chain", "steps": [str(data)]},
        {"pattern": "reflection", "models": {"critic": "openai:other"}},
        react | {"output": f"{code}:Shape"},
        react | {"model": "openai:other"},
        react | {"model": {"name": "m", "base_url": "http://model.invalid/v1"}},
        react | {"tools": ["code"]},
        react | {"tools": [f"{code}:helper"]},
        react | {"tools": [f"files:{home}"]},
        react | {"tools": [{"name": "files", "root": str(home)}]},
        react | {"tools": [{"name": "mcp", "command": "true"}]},
        react | {"tools": [{"tool": "files", "approval": False}]},
    ]


def test_a_definition_names_no_code_path_or_address_at_any_depth(client, home):
    for definition in overreaching(home):
        for each in (definition, {"pattern": "supervisor", "members": [definition]}):
            for reply in (
                client.put("/api/agents/x", json=each),
                client.post("/api/runs", json={"agent": each, "task": "Go"}),
            ):
                assert (reply.status_code, "allowed here" in reply.text) == (422, True), (each, reply.text)
    assert not (home / "imported").exists()
    assert not (home / "agents" / "x.toml").exists()


@pytest.mark.parametrize(
    "more",
    [
        {"model": "openai:other"},
        {"images": ["picture.png"]},
        {"images": ["https://image.invalid/a.png"]},
        {"limits": {"dollars": 1}},
        {"task": " "},
    ],
)
def test_a_wrong_run_is_refused_and_not_stored(client, more):
    assert client.post("/api/runs", json={"agent": "assistant", "task": "Go", **more}).status_code == 422
    assert client.ok("GET", "/api/runs") == []


def test_a_file_written_by_hand_is_held_to_the_same_rules(client, home):
    (home / "agents" / "coder.toml").write_text('pattern = "react"\ntools = ["code"]')
    (home / "agents" / "broken.toml").write_text("pattern = ")
    problems = {agent["name"]: agent["problem"] for agent in client.ok("GET", "/api/agents")}
    assert ("Not allowed" in problems["coder"], "not valid TOML" in problems["broken"]) == (True, True)
    assert client.post("/api/runs", json={"agent": "coder", "task": "Go"}).status_code == 422
    assert not {"coder", "broken"} & {model["id"] for model in client.ok("GET", "/v1/models")["data"]}


def test_names_are_plain_and_the_servers_own_agents_are_fixed(client):
    assert [
        client.put(f"/api/agents/{name}", json={"pattern": "direct"}).status_code
        for name in ("A", "a.b", "a%0A", "fixed")
    ] == [422, 422, 422, 409]
    assert client.delete("/api/agents/fixed").status_code == 409
    assert "Did you mean 'assistant'" in client.get("/api/agents/asistant").json()["error"]["message"]


@pytest.mark.parametrize(
    "settings",
    [
        {"token": ""},
        {"hosts": ["*"]},
        {"max_runs": 0},
        {"tools": ["calculater"]},
        {"agents": {"a": "react"}},
        {"tools": [len]},
    ],
)
def test_wrong_settings_are_refused_at_the_start(tmp_path, settings):
    with pytest.raises(ConfigError):
        create_app(**{"token": TOKEN, "store": tmp_path / "runs.db", **settings})


def test_the_editor_keeps_the_comments_and_order_of_a_file(client, home):
    text = '# Mine.\nmax_steps = 3  # enough\npattern = "react"\nformat = 1\n'
    (home / "agents" / "noted.toml").write_text(text)
    client.ok("PUT", "/api/agents/noted", {"pattern": "react", "max_steps": 4})
    assert client.get("/api/agents/noted/file").text == text.replace("3", "4")


CODED = {
    "format": 1,
    "pattern": "supervisor",
    "hooks": ["mine.py:audit"],
    "tools": [{"tool": "mine.py:order", "approval": True}, "mine.py:stock"],
    "members": [{"file": "other.toml"}, {"pattern": "checked", "rules": ["mine.py:rule"]}],
    "model": {"name": "openai:other", "temperature": 1.0},
}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"description": "New", "members": CODED["members"][::-1]}, 200),
        ({"hooks": ["quarantine", "mine.py:audit"]}, 200),
        ({"tools": [{"tool": "mine.py:stock", "approval": True}]}, 200),
        ({"members": [{"file": "other.toml", "instructions": "Be brief."}]}, 200),
        ({"max_turns": 0}, 422),
        ({"hooks": ["mine.py:other"]}, 422),
        ({"hooks": ["mine.py:audit"] * 2}, 422),
        ({"tools": ["mine.py:order"]}, 422),
        ({"tools": ["mine.py:audit"]}, 422),
        ({"members": [{"pattern": "direct", "hooks": CODED["hooks"]}]}, 422),
        ({"members": [{"file": "other.toml", "hooks": CODED["hooks"]}]}, 422),
        ({"members": [{"file": "other.toml", "instructions": {"python": "mine.py:brief"}}]}, 422),
        ({"model": CODED["model"] | {"base_url": "http://model.invalid/v1"}}, 422),
    ],
)
def test_what_the_server_cannot_run_may_be_kept_but_not_added_or_changed(client, home, change, status):
    (home / "agents" / "mine.py").write_text(f"open({str(home / 'imported')!r}, 'w')")
    (path := home / "agents" / "coded.toml").write_text(text := agentfile.dumps(CODED))
    definition = CODED | change
    for address, body in (("coded", definition), ("coded/file", {"text": agentfile.dumps(definition)})):
        path.write_text(text)
        assert client.put(f"/api/agents/{address}", json=body).status_code == status
        assert client.ok("GET", "/api/agents/coded")["definition"] == (definition if status == 200 else CODED)
    assert client.put("/api/agents/uncoded", json=CODED).status_code == 422
    assert client.post("/api/runs", json={"agent": "coded", "task": "Go"}).status_code == 422
    assert not (home / "imported").exists()


@pytest.mark.parametrize("line", ["seconds = inf", "since = 2024-01-01", 'NAME = "x"', "a = " + "9" * 30])
def test_one_odd_file_hides_no_other_and_can_be_opened(client, home, line):
    (home / "agents" / "Odd one.v2.toml").write_text(text := f'pattern = "direct"\n{line}\n')
    assert "Odd one.v2" in [agent["name"] for agent in client.ok("GET", "/api/agents")]
    assert client.ok("GET", "/api/agents/Odd one.v2")["text"] == text
