"""Each pattern's conventions, and the faults of release 0.2.4, none of which may be ours."""

import threading

import pytest

from agent_patterns.patterns import LATSAgent, ReflexionAgent, REWOOAgent
from patternry import Message, Reply
from tests.drop_in.helpers import PROGRAMS, build, search


def react(*replies, **arguments):
    agent, model = build("ReActAgent", {"ThoughtStep": [*replies, "Final Answer: done"]}, **arguments)
    return agent.run("job"), [observation for _, _, observation in agent.state["intermediate_steps"]], model


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Final Answer: 42", "42"),
        ("**Thought:** So.\n**Action:** Final Answer\n**Action Input:** one\n\ntwo", "one\n\ntwo"),
        ("Action: Final Answer\nAction Input: A quiz.\nAnswer: yes\nInput: no", "A quiz.\nAnswer: yes\nInput: no"),
    ],
)
def test_react_reads_answers_whole(reply, answer):
    assert react(reply)[0] == answer


def test_react_believes_no_invented_observation_and_no_wording_ends_it():
    reply = "Thought: I cannot conclude yet\n**Action:** Search\nAction Input: x\nObservation: 77\nFinal Answer: 77"
    answer, seen, model = react(reply)
    assert (answer, seen) == ("done", ["found x"])
    assert "77" not in model.asked("ThoughtStep")[1]


async def later(text):
    return f"later {text}"


def fail(text):
    raise OSError("offline")


@pytest.mark.parametrize(
    ("function", "given", "observed"),
    [
        (lambda text: repr(text), '{"a": 1}', """'{"a": 1}'"""),
        (lambda text, /: repr(text), "12", "'12'"),
        (later, "x", "later x"),
        (lambda a, b: a + b, '{"a": 2, "b": 3}', "5"),
        (lambda a, b: a + b, "2 and 3", "JSON object with: a, b"),
        (lambda: "now", "none", "now"),
        (fail, "x", "offline"),
    ],
)
def test_react_calls_a_tool_with_text_or_with_its_parameters(function, given, observed):
    assert observed in react(f"Action: f\nAction Input: {given}", tools={"f": function})[1][0]


def test_react_at_its_limit_gives_the_last_observation():
    answer, seen, _ = react(*["Action: search\nAction Input: x"] * 2, max_iterations=2)
    assert (seen, answer.endswith("Last observation: found x")) == (["found x"] * 2, True)


def test_react_tools_can_be_added_and_removed():
    tools = {}
    agent, _ = build("ReActAgent", tools=tools)
    agent.add_tool("search", search)
    agent.run("job")
    assert (agent.list_tools(), list(tools), agent.state["observation"]) == (["search"], ["search"], "found ferries")
    agent.remove_tool("search")
    with pytest.raises(KeyError, match="search"):
        agent.remove_tool("search")


@pytest.mark.parametrize(
    ("critique", "cycles", "answer"),
    [
        ("incomplete and inaccurate", 1, "The answer."),
        ("incomplete", 0, "A draft."),
        ("VERDICT: APPROVE", 1, "A draft."),
    ],
)
def test_reflection_refines_unless_approved(critique, cycles, answer):
    assert build("ReflectionAgent", {"Reflect": critique}, max_reflection_cycles=cycles)[0].run("job") == answer


def test_reflexion_takes_unsuccessful_for_failure_and_carries_the_lesson():
    agent, model = build(
        "ReflexionAgent", {"Evaluate": ["FAILURE: the attempt was unsuccessful", "SUCCESS"]}, evaluator=None
    )
    assert (agent.run("job"), agent.state["current_trial"], agent.state["success"]) == ("The answer.", 2, True)
    assert ["A lesson." in user for user in model.asked("PlanWithMemory")] == [False, True]


@pytest.mark.parametrize(
    ("roles", "answer"), [("thinking reflection", "bb"), ("execution reflection documentation", "The answer.")]
)
def test_reflexion_out_of_trials_gives_the_best_attempt_unless_a_role_is_there_to_rewrite_it(roles, answer):
    agent, _ = build("ReflexionAgent", {"Execute": ["a", "bb", "c"]}, roles=roles, evaluator=lambda text: len(text) / 3)
    assert (agent.run("job"), agent.state["success"]) == (answer, False)


def test_reflexion_uses_its_tools():
    replies = {"Execute": ["Action: search\nAction Input: x", "Final Answer: An answer."]}
    agent, model = build("ReflexionAgent", replies, tools={"search": search})
    assert agent.run("job") == "An answer."
    assert "Observation: found x" in model.prompts[-1]


def test_plan_and_solve_runs_no_sub_bullet_as_a_step():
    agent, model = build("PlanAndSolveAgent")
    agent.run("job")
    assert len(model.asked("ExecuteStep")) == len(agent.state["plan"]) == 2


def nodes(*calls):
    return "\n\n".join(
        f"NODE: n{n}\nTOOL: {tool}\nARGS: {args}\nDEPENDS_ON: {after}" for n, (tool, args, after) in enumerate(calls, 1)
    )


def compiled(plans, **tools):
    agent, model = build("LLMCompilerAgent", {"PlanGraph": plans}, tools=tools)
    agent.run("job")
    return agent.state["tool_results"], model


def test_llm_compiler_runs_independent_tools_at_once():
    together = threading.Barrier(4, timeout=60)
    assert sorted(compiled(nodes(*[("meet", "{}", "[]")] * 4), meet=lambda: together.wait())[0].values()) == [
        0,
        1,
        2,
        3,
    ]


def test_llm_compiler_substitutes_inside_lists_keeping_types():
    plan = nodes(("f", '{"x": 2}', "none"), ("f", '{"x": ["#n1", "#python", "is #n1"]}', '["n1"]'))
    assert compiled(plan, f=lambda x: x)[0] == {"n1": 2, "n2": [2, "#python", "is 2"]}


@pytest.mark.parametrize(
    ("bad", "problem"),
    [(nodes(("f", "{}", "n2"), ("f", "{}", "n1")), "cycle"), (nodes(("f", '{"x": "#n9"}', "")), "#n1 uses #n9")],
)
def test_llm_compiler_sends_an_impossible_plan_back(bad, problem):
    results, model = compiled([bad, nodes(("f", "{}", ""))], f=lambda x=1: x)
    assert (results, problem in model.prompts[1]) == ({"n1": 1}, True)


def test_arguments_that_are_no_json_come_as_raw_or_as_the_only_argument():
    plan = nodes(("f", "some text", ""), ("g", "some text", ""))
    assert compiled(plan, f=lambda **given: given, g=search)[0] == {"n1": {"raw": "some text"}, "n2": "found some text"}


@pytest.mark.parametrize(("name", "step"), [("LLMCompilerAgent", "PlanGraph"), ("REWOOAgent", "WorkerPlan")])
def test_no_tools_are_needed_calls_none(name, step):
    called = []
    assert build(name, {step: "No tools are needed."}, tools={"f": called.append})[0].run("job") == "The answer."
    assert called == []


def test_rewoo_substitutes_text_and_invents_no_result():
    def double(number: int):
        return number * 2

    calls = [
        ("a", "f", '{"x": 2}'),
        ("b", "f", '{"x": "{a}"}'),
        ("c", "double", '{"number": "{a}"}'),
        ("d", "gone", "{}"),
    ]
    plan = "PLAN: Go.\n" + "\n".join(f"SOLVER: {name}\nTOOL: {tool}\nPARAMS: {given}" for name, tool, given in calls)
    agent, model = build("REWOOAgent", {"WorkerPlan": plan}, tools={"f": lambda x: x, "double": double})
    agent.run("job")
    *found, unknown = agent.state["solver_results"].values()
    assert (found, "Unknown tool 'gone'" in unknown, len(model.requests)) == ([2, "2", 4], True, 2)


def test_lats_calls_its_tools_and_stops_at_a_perfect_score():
    replies = {
        "Expand": 'EXPANSION 1\nACTION: search("x")\nSTATE: invented\nEXPANSION 2\nACTION: count: abc\nSTATE: ?',
        "Evaluate": lambda user: "SCORE: 1.0" if "found x" in user else "SCORE: 0.1",
    }
    agent, model = build("LATSAgent", replies, **PROGRAMS["ReActAgent"][1])
    agent.run("job")
    assert [child.state_description for child in agent.state["root"].children] == ["found x", "3"]
    assert (len(model.requests), agent.state["budget_exhausted"]) == (4, False)
    assert not any("invented" in prompt for prompt in model.prompts)


@pytest.mark.parametrize(("reply", "score"), [("**SCORE:** 0.9", 0.9), ("SCORE: 9/10", 0.9), ("Promising.", None)])
def test_lats_reads_scores_and_invents_none(reply, score):
    agent, _ = build("LATSAgent", {"Evaluate": reply}, max_expansions=1)
    agent.run("job")
    assert agent.state["tree"]["1"]["score"] == score


@pytest.mark.parametrize(("limits", "size", "rounds"), [({"max_expansions": 5}, 6, 3), ({"max_iterations": 7}, 15, 7)])
def test_lats_keeps_to_its_nodes_or_its_rounds(limits, size, rounds):
    agent, model = build("LATSAgent", max_depth=9, **limits)
    agent.run("job")
    assert (len(agent.state["tree"]), len(model.asked("Expand")), agent.state["iterations"]) == (size, rounds, rounds)


def test_self_discovery_keeps_to_max_selected_modules():
    agent, model = build("SelfDiscoveryAgent", max_selected_modules=1)
    agent.run("job")
    assert [module["name"] for module in agent.state["selected_modules"]] == ["step_by_step"]
    assert len(model.asked("AdaptModules")) == 1


@pytest.mark.parametrize(
    "line", ["Quantum why?", "1. Quantum why?", "Q: Quantum why?", "- Quantum why?", "**Q1:** Quantum why?"]
)
def test_storm_searches_whole_questions_with_any_tool_and_checks_citations(line):
    replies = {"GenerateQuestions": line, "CompileReport": "True [1], invented [4]."}
    report = build("STORMAgent", replies, retrieval_tools={"wiki": search})[0].run("job")
    assert report == "True [1], invented.\n\n## Sources\n\n[1] wiki: Quantum why?"


def test_storm_passes_nothing_off_as_research():
    agent, _ = build("STORMAgent", retrieval_tools={"search": fail})
    assert "No sources were retrieved" in agent.run("job")
    assert agent.state["retrieved_info"] == {"Past": [], "Present": []}


def test_a_reply_that_was_cut_off_earns_a_warning(caplog):
    cut = Reply(message=Message(role="assistant", text="It is"), finish="length")
    assert build("ReflectionAgent", {"Refine": cut})[0].run("job") == "It is"
    assert "cut off" in caplog.text


def test_positions_follow_the_reference():
    assert ReflexionAgent({}, {}, bool, 7).max_trials == ReflexionAgent({}, 7).max_trials == 7
    assert REWOOAgent({}, {}, "mine").prompt_dir.endswith("mine")
    assert LATSAgent({}, {}, 20, 3).max_depth == 3
