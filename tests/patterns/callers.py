"""Scripts that make the same turns of calls through each pattern that calls tools."""

import json
import re

from patternry import Autonomous, CodeAct, LLMCompiler, ReAct, ReWOO
from patternry.testing import ScriptedModel


def seen(request):
    return "\n".join(message.text for message in request.messages if message.role != "system")


def written(call):
    return f"{call.name}({', '.join(f'{name}={value!r}' for name, value in call.arguments.items())})"


def react(tools, turns, answer):
    def respond(request):
        taken = sum(message.role == "assistant" for message in request.messages)
        return turns[taken] if taken < len(turns) and request.tools else answer(request)

    return ReAct(tools, model=ScriptedModel(respond), max_steps=99, max_repeats=99)


def autonomous(tools, turns, answer):
    calls = [call for turn in turns for call in turn]

    def respond(request):
        left = calls[sum(message.role == "assistant" for message in request.messages) :]
        name, args = (left[0].name, left[0].arguments) if left else ("finish", {"response": answer(request)})
        return json.dumps({"thoughts": {}, "tool": {"name": name, "args": args}})

    return Autonomous(tools, model=ScriptedModel(respond), max_steps=99, max_repeats=99, memory=100_000)


def rewoo(tools, turns, answer):
    calls = [call for turn in turns for call in turn]
    plan = "\n".join(f"#E{number} = {written(call)}" for number, call in enumerate(calls, 1))
    return ReWOO(tools, model=ScriptedModel(answer), models={"planner": ScriptedModel(lambda _: plan)})


def llm_compiler(tools, turns, answer):
    """Each turn is a plan of its own, numbered from 1 as models like to."""
    starts = [sum(map(len, turns[:place])) for place in range(len(turns))]

    def made(request):
        return len(re.findall(r"^\$\d+ = ", seen(request), re.MULTILINE))

    def plan(request):
        turn = turns[starts.index(made(request))] if made(request) in starts else []
        lines = [*(f"{n}. {written(call)}" for n, call in enumerate(turn, 1)), f"{len(turn) + 1}. join()"]
        standing = [line for m in request.messages if m.role == "assistant" for line in m.text.splitlines()]
        return "\n".join(lines[len(standing) :]) or "join()"

    def join(request):
        return "Replan: more" if made(request) in starts else answer(request)

    return LLMCompiler(tools, replans=99, models={"planner": ScriptedModel(plan), "joiner": ScriptedModel(join)})


def code_act(tools, turns, answer):
    """Each turn is a block, whose calls are made at once."""

    def respond(request):
        left = turns[sum(message.role == "assistant" for message in request.messages) :]
        if not left or "No more code" in request.messages[-1].text:
            return answer(request).replace("```", "")
        pairs = ", ".join(f"({call.name}, {call.arguments!r})" for call in left[0])
        return f"```python\nprint(*parallel([{pairs}], return_exceptions=True))\n```"

    return CodeAct(tools, model=ScriptedModel(respond), max_steps=99)


RELEASED_CALLERS = {"react": react, "autonomous": autonomous, "rewoo": rewoo, "llm-compiler": llm_compiler}
CALLERS = RELEASED_CALLERS | {"code-act": code_act}


def caller(pattern, tools, turns):
    """Its answer is all that the model was shown at the end."""
    return CALLERS[pattern](tools, turns, lambda request: f"Shown: {' '.join(seen(request).split())}")
