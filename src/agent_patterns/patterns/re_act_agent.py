"""`ReActAgent`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from agent_patterns._bridge.llms import ForeignModel
from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, describe, text_tools
from agent_patterns.core.base_agent import LLMConfigs
from patternry import Agent, Context, Message, ReAct, Result, Task, Tool, ToolCall
from patternry.core.agents.context import retraces_first_edition
from patternry.core.base.json_data import as_text
from patternry.core.parsing.names import match_name
from patternry.core.parsing.replies import read_labels
from patternry.patterns.common.actions import Actions, Turn
from patternry.patterns.common.protocols import JsonProtocol
from patternry.patterns.common.written_calls import read_text_turn

PROMPTS = {
    "ThoughtStep": (
        """\
Work towards the answer one step at a time. Write these three lines and stop:
Thought: what you need next
Action: a tool's name, or Final Answer
Action Input: the tool's input as text (as JSON if it has several parameters), or your answer""",
        "Tools:\n{available_tools}\n\nSo far:\n{history}\n\n"
        "Write the next Thought, Action and Action Input for: {input}",
    ),
}
_ONE_INPUT = 'Each of your tools takes {"input": TEXT}: its argument, or JSON if it has several.'


@dataclass(frozen=True, kw_only=True)
class ScriptedReAct(ReAct):
    """Each step is a fresh request that holds the history as text."""

    script: Script
    descriptions: str

    pattern = "react"

    async def solve(self, task: Task, ctx: Context) -> str:
        tools = await ctx.tools(self.tools)
        actions, history = Actions(ctx, tools), list[str]()
        results: list[Message] = []
        added = self._added_instructions(ctx) if tools else None
        guided = None if added is None else _Guided(ctx, task, tools, self.descriptions, added)
        for number in range(1, self.max_steps + 1):
            turn = await (guided.next_turn() if guided else self._next_turn(task, ctx, tools, history))
            ctx.note(thought=turn.thought, iterations=number)
            if not turn.calls:
                ctx.note(answer=turn.answer)
                return turn.answer
            await actions.perform(turn, results.extend)
            if guided:
                guided.observe(results[-1:])
            action = f"Action: {turn.calls[0].name}\nAction Input: {turn.calls[0].arguments.get('input', '')}"
            history.append(f"Thought: {turn.thought}\n{action}\nObservation: {results[-1].text}")
        reason = f"There was no final answer within max_iterations={self.max_steps}."
        seen = [result.text for result in results if not result.is_error]
        ctx.stop("limit", reason, f"{reason} Last observation: {seen[-1]}" if seen else reason)

    async def _next_turn(self, task: Task, ctx: Context, tools: Mapping[str, Tool], history: list[str]) -> Turn:
        so_far = "\n\n".join(history) or "(nothing)"
        system, user = self.script.prompt(
            "ThoughtStep", input=task.text, history=so_far, available_tools=self.descriptions
        )
        reply = await ctx.ask(ctx.conversation(user, system=system), read=partial(_read_turn, tools), quiet=True)
        return _unless_cut_off(reply.value, is_cut_off=reply.finish == "length")

    def _added_instructions(self, ctx: Context) -> str | None:
        """What a program has added to the default prompt. None if that prompt has to be sent as it is."""
        if not ctx.is_small() or isinstance(self.model, ForeignModel) or retraces_first_edition(ctx):
            return None
        (system, user), prompt = PROMPTS["ThoughtStep"], self.script.load("ThoughtStep")
        is_default = prompt.get("user") == user and prompt.get("system", "").startswith(system)
        return prompt["system"].removeprefix(system).strip() if is_default else None


class _Guided(JsonProtocol):
    """Left to write free text, a small model invents results and repeats calls that have failed."""

    def __init__(self, ctx: Context, task: Task, tools: Mapping[str, Tool], descriptions: str, added: str) -> None:
        self._explanations = [ctx.prompt("json_protocol", tools=descriptions), _ONE_INPUT, added]
        super().__init__(ctx, task, tools)

    def explanations(self) -> list[str]:
        return list(filter(None, self._explanations))

    def read(self, text: str) -> Turn:
        turn = super().read(text)
        return replace(turn, calls=[_with_text_input(call, self.tools) for call in turn.calls])


def _read_turn(tools: Mapping[str, Tool], text: str) -> Turn:
    """An answer that is given as an action's input runs to the end, even through lines that look like labels."""
    turn = read_text_turn(text, {})  # without its tools, which leaves the input as the model wrote it
    if turn.calls:
        return replace(turn, calls=[_with_text_input(call, tools) for call in turn.calls])
    given = read_labels(text, ["Action Input"]).get("Action Input", "")
    return Turn(thought=turn.thought, answer=given) if turn.answer and given.startswith(turn.answer) else turn


def _with_text_input(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """A call in a chat template's markup names its arguments, but these tools take one text."""
    values = list(call.arguments.values())
    given = {"input": as_text(values[0] if len(values) == 1 else call.arguments)} if values else {}
    return replace(call, name=match_name(call.name, tools) or call.name, arguments=given)


def _unless_cut_off(turn: Turn, *, is_cut_off: bool) -> Turn:
    problem = "Your reply was cut off, so nothing ran. Be briefer." if is_cut_off else ""
    return replace(turn, calls=[replace(call, problem=problem) for call in turn.calls])


class ReActAgent(PatternAgent):
    """Think, call a tool, read what it returned, and repeat. Role: thinking."""

    _default_prompts = PROMPTS
    _roles = {"": ["thinking"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        tools: Functions | None = None,
        max_iterations: int = 5,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.tools = {} if tools is None else tools
        self.max_iterations = max_iterations
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def add_tool(self, name: str, func: Callable[..., Any]) -> None:
        self.tools[name] = func

    def remove_tool(self, name: str) -> None:
        if name not in self.tools:
            raise KeyError(f"Tool '{name}' not found. There are: {', '.join(self.tools) or 'none'}.")
        del self.tools[name]

    def list_tools(self) -> list[str]:
        return list(self.tools)

    def _build(self, **shared: Any) -> Agent:
        return ScriptedReAct(text_tools(self.tools), self.max_iterations, descriptions=describe(self.tools), **shared)

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        steps = [
            (
                step["thought"],
                {"tool_name": step["tool"], "tool_input": step["arguments"].get("input", "")},
                step["observation"],
            )
            for step in result.state.get("steps", [])
        ]
        _, action, observation = steps[-1] if steps else ("", {}, None)
        return {
            "input": task,
            "thought": result.state.get("thought", ""),
            "action": {"tool_name": "Final Answer", "tool_input": answer} if "answer" in result.state else action,
            "observation": observation,
            "intermediate_steps": steps,
            "final_answer": answer,
            "iteration_count": result.state.get("iterations", 0),
            "max_iterations": self.max_iterations,
        }
