"""Lessons that outlast a run, in its user's memory. They pass through tools, so journal, hooks and marks apply."""

from __future__ import annotations

from patternry.core.agents.context import Context
from patternry.core.base.text import shorten
from patternry.core.types.tool import ToolContext, tool
from patternry.tools.memories import MAX_LENGTH, matching
from patternry.tools.memory_tools import memories_in, pass_on_marks, remember

_OPENING = "Lesson from the task"
_TASK_LENGTH = 300


@tool(read_only=True)
async def recall_lessons(task: str, most: int, context: ToolContext) -> str:
    """Lessons from tasks like this one."""
    known = await memories_in(context.store, context.user).aall()
    found = matching([memory for memory in known if memory.text.startswith(_OPENING)], task)[:most]
    pass_on_marks(found, context)
    return "\n".join(memory.text for memory in reversed(found)) or "There are no lessons yet."


async def earlier_lessons(ctx: Context, task: str, most: int) -> list[str]:
    """The most fitting comes last, where newer lessons push it out last."""
    result = await ctx.call(recall_lessons, {"task": shorten(task, _TASK_LENGTH), "most": most})
    if result.is_error:
        ctx.warn(f"Earlier lessons could not be read. {result.text}")
    return [line for line in result.text.splitlines() if line.startswith(_OPENING)]


async def keep_lesson(ctx: Context, task: str, lesson: str) -> None:
    text = f'{_OPENING} "{shorten(task, _TASK_LENGTH)}": {shorten(lesson, MAX_LENGTH // 2)}'
    if (result := await ctx.call(tool(remember, read_only=False), {"text": text})).is_error:
        ctx.warn(f"A lesson was not kept. {result.text}")
