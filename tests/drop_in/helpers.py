"""A stand-in that answers each of the 29 steps with its markers, and the nine example programs."""

from agent_patterns import patterns
from patternry.testing import ScriptedModel

REPLIES = {
    "ThoughtStep": lambda user: (
        "Thought: I have it.\nAction: Final Answer\nAction Input: The answer."
        if "Observation" in user
        else "Thought: Look.\nAction: search\nAction Input: ferries"
    ),
    "Generate": "A draft.",
    "Reflect": "It is incomplete and inaccurate.",
    "Refine": "The answer.",
    "PlanStep": "1. Look\n   - here\n   - there\n2. Tell\n   - briefly",
    "ExecuteStep": "A result.",
    "AggregateStep": "The answer.",
    "PlanWithMemory": "A plan.",
    "Execute": "The answer.",
    "Evaluate": "FAILURE: the attempt was unsuccessful\nSCORE: 0.5",
    "ReflectOnTrial": "A lesson.",
    "GenerateFinal": "The answer.",
    "PlanGraph": 'NODE: n1\nTOOL: search\nARGS: {"query": "ferries"}\nDEPENDS_ON: []',
    "Synthesize": "The answer.",
    "WorkerPlan": 'PLAN: Look, then use {hit}.\n\nSOLVER: hit\nTOOL: search\nPARAMS: {"query": "ferries"}',
    "WorkerIntegrate": "The answer.",
    "Expand": "EXPANSION 1:\nACTION: Think\nSTATE: Wiser\n\nEXPANSION 2:\nACTION: Guess\nSTATE: Unsure",
    "FinalOutput": "The answer.",
    "DiscoverModules": "SELECTED: step_by_step\nSELECTED: visualization",
    "AdaptModules": "A strategy.",
    "PlanReasoning": "STEP 1: Look\nSTEP 2: Tell",
    "SynthesizeOutput": "The answer.",
    "GenerateOutline": "SECTION: Past\nSUBSECTION: Origins\nSECTION: Present",
    "GeneratePerspectives": "PERSPECTIVE: critic",
    "GenerateQuestions": "1. Quantum why?",
    "SynthesizeSection": "A fact [1].",
    "CompileReport": "The answer. [1]",
}


def search(query):
    """Look something up."""
    return f"found {query}"


def count(text):
    return len(text)


PROGRAMS = {
    "ReActAgent": ("thinking", {"tools": {"search": search, "count": count}}),
    "ReflectionAgent": ("documentation reflection", {"max_reflection_cycles": 2}),
    "PlanAndSolveAgent": ("planning execution documentation", {}),
    "ReflexionAgent": ("thinking reflection", {"evaluator": lambda solution: "answer" in solution}),
    "LLMCompilerAgent": ("planning synthesis", {"tools": {"search": search, "count": count, "shout": str.upper}}),
    "REWOOAgent": ("planning worker solver", {"tools": {"search": search, "count": count}}),
    "LATSAgent": ("thinking evaluation", {"max_expansions": 10, "max_depth": 5}),
    "SelfDiscoveryAgent": ("thinking execution", {"max_selected_modules": 3}),
    "STORMAgent": ("thinking documentation", {"retrieval_tools": {"search": search}}),
}
"""Each class's roles in the published reference, and its example's arguments."""


def step_of(name, system):
    """The step whose default system text, or else whose name in brackets, `system` holds."""
    defaults = getattr(patterns, name)._default_prompts
    return next(step for step, (text, _) in defaults.items() if text in system or f"<{step}>" in system)


class StandIn(ScriptedModel):
    """A step's reply is text, an error, a function of the user message, or a list whose last entry repeats."""

    def __init__(self, name, **replies):
        super().__init__(lambda request: self.reply(request.messages[0].text, request.messages[1].text))
        self.class_name, self.replies, self.calls = name, REPLIES | replies, []

    def reply(self, system, user):
        step = step_of(self.class_name, system)
        reply, made = self.replies[step], len(self.asked(step))
        self.calls.append((step, system, user))
        reply = reply[min(made, len(reply) - 1)] if isinstance(reply, list) else reply
        return reply(user) if callable(reply) else reply

    def asked(self, step):
        return [user for name, _, user in self.calls if name == step]


def build(name, replies=None, *, kind=None, roles=None, **arguments):
    usual_roles, example = PROGRAMS[name]
    model = StandIn(name, **replies or {})
    configs = dict.fromkeys((roles or usual_roles).split(), model)
    return (kind or getattr(patterns, name))(llm_configs=configs, **example | arguments), model
