"""What is compared with what, on which cases. Each suite is a function of the side and the number of cases."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import made_up
import public
import worlds

from agent_patterns.patterns import ReActAgent
from patternry import (
    LATS,
    STORM,
    Agent,
    Autonomous,
    Cascade,
    Chain,
    Checked,
    CodeAct,
    CodeChat,
    Desk,
    Dialogue,
    Direct,
    FanOut,
    GroupChat,
    Handoff,
    LLMCompiler,
    Orchestrator,
    PlanAndExecute,
    ReAct,
    Reflection,
    Reflexion,
    Review,
    ReviewedPlan,
    ReWOO,
    Router,
    SelfDiscover,
    Supervisor,
    Vote,
)
from patternry.evals import Case


@dataclass(frozen=True)
class Part:
    """One comparison. A suite's figures are the sums over its parts."""

    name: str
    cases: list[Case]
    agents: Mapping[str, Agent]
    scorer: str | Callable = "contains"


def drop_in(tools):
    """The agent that the drop-in's ReActAgent runs, given plain functions as its users give them."""

    def plain(tool):
        (argument,) = tool.parameters["properties"]

        def function(*text, **named):
            return tool.function(**(named or {argument: text[0]}))

        parameter = inspect.Parameter(argument, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        function.__doc__, function.__signature__ = tool.description, inspect.Signature([parameter])
        return function

    return ReActAgent({"thinking": "local"}, {tool.name: plain(tool) for tool in tools}).native


def tool_users(tools):
    return {
        "react": ReAct(tools),
        "rewoo": ReWOO(tools),
        "llm-compiler": LLMCompiler(tools),
        "plan-and-execute": PlanAndExecute(tools=tools),
        "autonomous": Autonomous(tools, max_steps=8),
        "supervisor": Supervisor(tools, max_turns=8, ask_user=False),
        "drop-in-react": drop_in(tools),
        "code-act": CodeAct(tools),
        "lats": LATS(tools, samples=2, rollouts=2, max_depth=4),
        "direct": Direct(),
    }


def tool_tasks(calls, development, count):
    chosen = worlds.DEVELOPMENT if development else worlds.REPORTED
    shares = [len(range(place, count, len(chosen))) for place in range(len(chosen))]
    return [
        Part(world.name, world.cases(calls, share), tool_users(world.tools))
        for world, share in zip(chosen, shares, strict=True)
        if share
    ]


def gsm8k(development, count):
    agents = {
        "direct": Direct(),
        "vote": Vote(samples=3),
        "cascade": Cascade(),
        "chain": Chain(),
        "self-discover": SelfDiscover(),
        "dialogue": Dialogue(rounds=1),
    }
    return [Part("all", public.gsm8k(development, count), agents, "number")]


def hotpotqa(development, count):
    cases, pages = public.hotpotqa(development, count)
    return [Part("all", cases, {"direct": Direct(), "react": ReAct([public.searcher(pages, 2)], max_steps=4)})]


@dataclass(frozen=True)
class WithItsTests(Agent):
    """Reflexion, with the tests that belong to the task. Where none stands alone, the model writes some."""

    tests_of: Callable

    async def solve(self, task, ctx):
        result = await ctx.run(Reflexion(tests=self.tests_of(task.text) or True), task)
        return result.text


def humaneval(development, count):
    cases, visible = public.humaneval(development, count)
    return [Part("all", cases, {"direct": Direct(), "reflexion": WithItsTests(lambda task: visible[task])}, "tests")]


def sums(development, count):
    agents = {"direct": Direct(), "code-chat": CodeChat(max_turns=4)}
    return [Part("all", made_up.sums(development, count), agents, "number")]


def help_desk(is_double, development, count):
    """Direct is told every department's facts, so it shows what splitting them up costs."""
    desk = made_up.HelpDesk(development)

    def knowing(facts, **settings):
        return Direct(instructions=f"{' '.join(facts)} You know nothing else. Answer briefly.", **settings)

    team = [knowing(facts, name=name, description=desk.descriptions[name]) for name, facts in desk.facts.items()]
    agents = {"direct": knowing(fact for facts in desk.facts.values() for fact in facts)}
    if is_double:
        agents |= {"desk": Desk(team), "orchestrator": Orchestrator(team), "fan-out": FanOut(team)}
        agents["group-chat"] = GroupChat(team, max_turns=4)
    else:
        front = Direct(name="front", instructions="You know no answers. Transfer each question to its department.")
        agents |= {"router": Router(team), "handoff": Handoff([front, *team])}
    return [Part("all", (desk.double_cases if is_double else desk.cases)(count), agents, made_up.has_all)]


def notices(development, count):
    """Checked and Review are given the rules that score them, as code. The others have only the task's words."""
    rules = [made_up.broken_rule]
    agents = {
        "direct": Direct(),
        "reflection": Reflection(rounds=2),
        "checked": Checked(rules=rules, stronger=Direct()),
        "review": Review(Direct(), rules=rules, max_iterations=3),
        "reviewed-plan": ReviewedPlan({"writer": Direct(description="Writes short texts.")}, max_iterations=2),
    }
    return [Part("all", made_up.notices(development, count), agents, made_up.keeps_the_rules)]


def reports(development, count):
    cases, pages = made_up.archive(development, max(count, worlds.ROWS))
    search = public.searcher(pages, 2)
    agents = {"direct": Direct(), "storm": STORM([search], ["practitioner"], max_sections=1, turns=1)}
    return [Part("all", cases[:count], agents, made_up.has_all)]


SUITES = {
    **{f"calls-{calls}": partial(tool_tasks, calls) for calls in (1, 2, 3, 4)},
    **{suite.__name__: suite for suite in (gsm8k, hotpotqa, humaneval, sums, notices, reports)},
    "desk-1": partial(help_desk, False),
    "desk-2": partial(help_desk, True),
}
