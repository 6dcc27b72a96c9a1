"""The hand-written agent loop that the floors share."""

import json

from common import PROMPT, SYSTEM, add

HEADERS = {"Authorization": "Bearer mock", "Content-Type": "application/json"}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Add two integers.",
            "parameters": {
                "type": "object",
                "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}},
                "required": ["a", "b"],
            },
        },
    }
]


def loop(complete, model, cap, loads=json.loads):
    """`complete(request dict)` returns the assistant message as a dict."""

    async def run():
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
        for _ in range(cap or 1000):
            message = await complete({"model": model, "messages": messages, "tools": TOOLS})
            messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                value = await add(**loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(value)})

    return run
