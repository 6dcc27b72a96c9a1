"""Files of every released format open, and mean what they meant."""

import tomllib
from pathlib import Path

import pytest

import patternry as p
from patternry import agentfile, tools
from patternry.agentfile import references
from patternry.agentfile.catalog import pattern_names
from patternry.core.runtime.toolsets import flatten

FOLDER = Path(__file__).parent / "frozen" / "format-1"
WORK = str(FOLDER / "work")


def part(name):
    return references.resolve(f"parts.py:{name}", FOLDER)


def test_common_keys_tools_and_models():
    agent = agentfile.load(FOLDER / "common.toml")
    assert (type(agent), agent.name, agent.description) == (p.ReAct, "desk", "Looks up parts.")
    assert agent.instructions == "You run the parts desk.\nBe brief."
    assert (agent.max_steps, agent.protocol, agent.max_repeats, agent.output) == (4, "text", 2, part("Order"))
    assert agent.prompts == {"closing": "Answer now."}
    limits = {"model_calls": 10, "tool_calls": 5, "tokens": 9000, "usd": 0.5, "seconds": 30}
    assert agent.limits == p.Limits(**limits, per_tool={"stock": 2})
    model = agent.model
    assert (model.name, model.max_tokens, model.price) == ("some-model", 300, p.Price(input=3, output=15))
    calculator, stock, reserve, files, server, speller = agent.tools
    assert (calculator, stock, speller) == (tools.calculator, part("stock"), p.Direct(name="speller"))
    assert [(tool.name, tool.approval) for tool in flatten(reserve)] == [("reserve", True)]
    assert files.read_only
    assert (server.command, server.args, server.prefix) == ("parts-server", ("--stdio",), "parts")


def test_reasoning_patterns():
    plain, sums = p.Direct(model="openai:some-model"), (tools.calculator,)
    workers = (
        p.Reflection(plain, part("clerk"), 2, models={"critic": "openai:judge"}),
        p.Reflexion(p.Direct(model="openai:some-model", name="actor"), part("check"), 2),
        p.LATS(sums, part("check")),
        p.SelfDiscover(("Work backwards.",)),
        p.STORM((part("stock"),), ("buyer", "seller")),
        p.PlanAndExecute(p.ReAct(), 1),
        p.ReWOO(sums),
        p.LLMCompiler(sums, 1),
        part("Shout")(marks=3),
    )
    assert agentfile.load(FOLDER / "reasoning.toml") == p.FanOut(workers, p.Direct())


def test_team_patterns():
    members = (
        p.GroupChat((part("clerk"), p.Human(), p.CodeExecutor(workspace=WORK)), max_turns=4),
        p.Dialogue((p.Direct(name="a"), p.Direct(name="b")), 1),
        p.Autonomous((part("stock"),), ("Count the chains.",), ("Order nothing.",), 5),
        p.CodeChat(WORK, 3, sandbox=tools.Sandbox(seconds=5)),
    )
    assert agentfile.load(FOLDER / "teams.toml") == p.Supervisor(members, 6)


def test_workflow_patterns():
    direct = p.Direct()
    steps = (
        p.Router({"sure": p.Vote(p.ReAct((tools.calculator,)), 3), "split": p.Orchestrator((direct,))}),
        p.Checked(direct, (part("check"),), stronger="openai:large", fallback="Ask at the desk."),
        p.Desk({"stock": part("clerk")}),
        p.Review(direct, direct, ("Names the part.",), "prose", WORK),
        p.ReviewedPlan((direct,), direct),
    )
    assert agentfile.load(FOLDER / "workflows.toml") == p.Chain(steps)


def test_a_handoff():
    members = (p.Direct(name="front"), p.ReAct((part("stock"),), name="store", description="Knows the stock."))
    assert agentfile.load(FOLDER / "handoff.toml") == p.Handoff(members, 3)


def test_a_cascade_and_a_vote_among_agents():
    steps = (p.Direct(), p.Vote((p.Direct(), p.ReAct()), confidence=0.9))
    assert agentfile.load(FOLDER / "choosing.toml") == p.Cascade(steps, 3, "number", part("check"))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.name)
def test_each_is_written_and_read_back(path):
    agent = agentfile.load(path)
    written = tomllib.loads(agentfile.dumps(agent, folder=FOLDER))
    if path.name == "common.toml":  # its renamed tool is made anew by each reading, and equals no other
        assert written == tomllib.loads(path.read_text())
    else:
        assert agentfile.from_data(written, folder=FOLDER) == agent


def test_every_pattern_is_in_a_frozen_file():
    text = "".join(path.read_text() for path in FOLDER.parent.glob("*/*.toml"))
    assert [name for name in pattern_names() if f'pattern = "{name}"' not in text] == []
