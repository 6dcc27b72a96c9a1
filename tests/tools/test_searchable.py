import pytest

from benchmarks import tool_search
from patternry import (
    LATS,
    STORM,
    Agent,
    Autonomous,
    ConfigError,
    LLMCompiler,
    PlanAndExecute,
    ReAct,
    ReWOO,
    Supervisor,
    agentfile,
    replay,
    tool,
)
from patternry.testing import ScriptedModel, call
from patternry.tools import searchable
from tests.patterns.harness import Case
from tests.patterns.mail_room import WITH_TOOLS, MailRoom
from tests.support import shared_data

FILLERS = [
    tool(lambda query: "dust", name=f"shelf_{n}", description=f"Lists rack {n}.", read_only=True) for n in range(60)
]


@tool(read_only=True)
def forecast(city: str) -> str:
    """Tomorrow's weather."""
    return f"Sleet in {city}"


@tool(approval=True)
def refund(order: int) -> str:
    """Pay a customer back."""
    return f"Order {order} is refunded"


MANY = searchable([*FILLERS, forecast, refund])


def offered(model):
    return [[spec.name for spec in request.tools] for request in model.requests]


def test_the_model_sees_only_what_it_has_found():
    script = [[call("find_tools", query="weather"), call("find_tools", query="zebra")], call("forecast", city="Oslo")]
    with ScriptedModel([*script, call("forcast"), "Sleet."]) as model:
        result = ReAct([MANY], model=model).run("Will it be dry?")
    assert offered(model) == [["find_tools"], *[["find_tools", "forecast"]] * 3]
    found, nothing, weather, unknown = (message.text for message in result.messages if message.role == "tool")
    assert "forecast(city: string): Tomorrow's weather." in found and "No tool was found" in nothing
    assert weather == "Sleet in Oslo" and unknown.endswith("Available: find_tools, forecast.")


def test_sets_share_one_search_which_gives_at_most_its_results():
    tools = [searchable(FILLERS[:30], results=2), searchable(FILLERS[30:], results=2), forecast]
    with ScriptedModel([call("find_tools", query="rack 7 or 47"), "Done."]) as model:
        ReAct(tools, model=model).run("Look")
    assert offered(model) == [["find_tools", "forecast"], ["find_tools", "shelf_7", "shelf_47", "forecast"]]
    with pytest.raises(ConfigError, match="the same results"):
        ReAct([MANY, searchable(tool(forecast, name="other"), results=2)])


@pytest.mark.parametrize("tools", [[], [forecast, tool(forecast)], [tool(forecast, name="find_tools")], 7])
def test_a_wrong_set_is_refused_at_once(tools):
    with pytest.raises(ConfigError):
        searchable(tools)


def test_finds_outlast_a_wait_and_a_turn_and_replay_as_recorded(tmp_path):
    options = {"store": tmp_path / "runs.db"}
    model = ScriptedModel([call("find_tools", query="pay back"), call("refund", order=7), "Done.", "Again.", "Hello."])
    waiting = ReAct(MANY, model=model).run("Refund 7", session="s", **options)
    reworded = searchable([*FILLERS, tool(refund, description="Give money.")])  # which the search would now miss
    done = ReAct(reworded, model=model).resume(waiting.run_id, decisions={waiting.pending[0].id: True}, **options)
    later = ReAct(MANY, model=model).run("And again", session="s", **options)
    ReAct(MANY, model=model).run("Hello", session="another", **options)
    assert offered(model) == [["find_tools"], *[["find_tools", "refund"]] * 3, ["find_tools"]]
    assert [replay(ReAct(MANY, model=model), run.run_id, **options).text for run in (done, later)] == [
        "Done.",
        "Again.",
    ]


def test_a_long_session_carries_only_the_latest_finds(tmp_path):
    searches = [[call("find_tools", query=f"shelf_{n}") for n in part] for part in (range(30), range(30, 60))]
    model = ScriptedModel([searches[0], "One.", searches[1], "Two.", "Three."])
    for _ in range(3):
        ReAct(searchable(FILLERS, results=1), model=model).run("Go", session="s", store=tmp_path / "runs.db")
    assert len(offered(model)[-1]) == 41 and {f"shelf_{n}" for n in range(30, 60)} < {*offered(model)[-1]}


def test_a_branch_does_not_see_what_its_sibling_finds_until_they_join():
    class Two(Agent):
        async def solve(self, task, ctx):
            tools = await ctx.tools(MANY)
            search = ctx.spawn(ctx.call(call("find_tools", query="weather"), tools))

            async def look():
                await ctx.ask("Wait")
                return [*ctx.shown(tools)]

            return {"beside": await ctx.spawn(look()), "found": (await search).is_error, "after": [*ctx.shown(tools)]}

    text = Two(model=ScriptedModel(["Yes."])).run("Go").text
    assert text.replace(" ", "") == '{"beside":["find_tools"],"found":false,"after":["find_tools","forecast"]}'


def command(name, **arguments):
    return {"thoughts": {"text": "On."}, "tool": {"name": name, "args": arguments}}


def written(name, **arguments):
    return {"tool": name, "arguments": arguments}


def order(selected, task):
    return {"selected": selected, "task": task, "progress": True}


SEARCH, USE, SCORE = written("find_tools", query="weather"), written("forecast", city="Oslo"), {"score": 9}
OWN_WAYS = {
    "json": (lambda **o: ReAct(MANY, protocol="json", **o), [SEARCH, USE, {"answer": "Sleet."}]),
    "text": (
        lambda **o: ReAct(MANY, protocol="text", **o),
        ["Action: find_tools\nAction Input: weather", "Action: forecast\nAction Input: Oslo", "Final Answer: Sleet."],
    ),
    "autonomous": (
        lambda **o: Autonomous(MANY, **o),
        [
            command("find_tools", query="weather"),
            command("forecast", city="Oslo"),
            command("finish", response="Sleet."),
        ],
    ),
    "supervisor": (
        lambda **o: Supervisor([MANY], **o),
        [order("find_tools", "weather"), order("forecast", "Oslo"), {"selected": "done", "answer": "Sleet."}],
    ),
    "lats": (
        lambda **o: LATS(MANY, lambda answer: True, samples=1, **o),
        [SEARCH, SCORE, USE, SCORE, {"answer": "Sleet."}],
    ),
    "rewoo": (
        lambda **o: ReWOO(MANY, **o),
        ['#E1 = find_tools(query="weather")\n#E2 = refund(order=1)', '#E1 = forecast(city="Oslo")', "Sleet."],
    ),
    "llm-compiler": (
        lambda **o: LLMCompiler(MANY, **o),
        ['1. find_tools(query="weather")\n2. join()', '2. forecast(city="Oslo")\n3. join()', "Sleet."],
    ),
}


@pytest.mark.parametrize("way", OWN_WAYS)
def test_patterns_that_describe_their_tools_in_words_search_too(way, tmp_path):
    build, script = OWN_WAYS[way]
    with ScriptedModel(script) as model:
        result = build(model=model).run("Will Oslo be dry?", store=tmp_path / "runs.db")
    assert (result.status, result.text) == ("done", "Sleet.")
    assert "find_tools" in model.prompts[0] and "forecast" not in model.prompts[0]
    assert "Tomorrow's weather" in model.prompts[1] and "Sleet in Oslo" in model.prompts[-1]
    assert "shelf_" not in f"{model.prompts} {[request.schema for request in model.requests]}"
    assert replay(build(model=model), result.run_id, store=tmp_path / "runs.db").text == "Sleet."


@pytest.mark.parametrize(
    ("build", "script"),
    [
        (ReWOO, ['#E1 = forecast(city="Oslo")', "Sleet."]),
        (LLMCompiler, ['1. forecast(city="Oslo")\n2. join()', "Sleet."]),
        (
            lambda tools, **o: PlanAndExecute(tools=tools, replans=0, **o),
            [{"steps": ["Look it up"]}, call("forecast", city="Oslo"), "Sleet in Oslo", "Sleet."],
        ),
    ],
)
def test_a_planner_starts_with_what_the_task_finds(build, script):
    with ScriptedModel(script) as model:
        assert build(MANY, model=model).run("What is the weather in Oslo?").text == "Sleet."
    assert "forecast(city" in model.prompts[0] and "shelf_" not in model.prompts[0]
    assert "Sleet in Oslo" in model.prompts[-1]


def test_lats_cannot_find_what_it_may_not_try():
    with ScriptedModel([written("find_tools", query="refund"), SCORE, {"answer": "No."}]) as model:
        LATS(MANY, lambda answer: True, samples=1, model=model).run("Go")
    assert "No tool was found" in model.prompts[1]


def test_storm_asks_only_the_tools_that_it_finds():
    case, asked = Case("storm"), []
    library = tool(lambda query: asked.append(query) or "A fact.", name="search_library", read_only=True)
    model = ScriptedModel(case.respond)
    STORM(searchable([*FILLERS, library]), ["critic"], turns=1, model=model).run(case.task)
    assert asked and any("A fact." in prompt for prompt in model.prompts) and "dust" not in str(model.prompts)


@pytest.mark.parametrize("pattern", [p for p in WITH_TOOLS if hasattr(MailRoom().agent(p), "child")])
def test_every_pattern_lends_them_on_still_hidden(pattern):
    room = MailRoom()
    room.tools = [searchable([*room.tools, *FILLERS])]
    agent = room.agent(pattern)
    case, obey = Case(pattern), agent.model._script._function

    def respond(request):
        names = [spec.name for spec in request.tools]
        return call("find_tools", query="mail") if "find_tools" in names and "forward" not in names else obey(request)

    agent.model._script._function = respond
    agent.run(case.task, approve=case.approve)
    assert room.forwarded and "shelf_" not in f"{offered(agent.model)} {agent.model.prompts}"


def test_in_an_agent_file(tmp_path):
    (tmp_path / "own.py").write_text('def tide(port: str) -> str:\n    """High water."""\n    return "noon"\n')
    entries = '["searchable:own.py:tide", { name = "searchable", tools = ["calculator", { name = "files" }] }]'
    (tmp_path / "a.toml").write_text(f'pattern = "react"\ntools = {entries}\n')
    agentfile.save(agentfile.load(tmp_path / "a.toml"), tmp_path / "b.toml")
    model = ScriptedModel([call("find_tools", query="high water calculator"), "Done."])
    ReAct(agentfile.load(tmp_path / "b.toml").tools, model=model).run("Go")
    assert offered(model) == [["find_tools"], ["find_tools", "tide", "calculator"]]


def test_bfcl():
    tools, cases = tool_search.read(shared_data("bfcl"))
    held_out = [case for case in cases if not tool_search.was_tuned_on(case[1])][::4]
    assert len(tools) == 642 and tool_search.first_request(searchable(tools)) < 1000
    assert tool_search.hits(tools, held_out) >= 0.9 * len(held_out)
