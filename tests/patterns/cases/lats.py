from patternry import LATS, tool

TASK = "What is 4 + 5?"
ANSWER = "9"


@tool(read_only=True)
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return LATS([add], samples=2, **fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "from 0 to 10" in prompt:
        return {"score": 8}
    if "what went wrong" in prompt:
        return "Say more."
    if "Check the answer" in prompt:
        return {"feedback": "", "verdict": "correct"}
    if "must match this schema" in prompt:
        return {"answer": {"typed_answer": "yes"}}
    if "Observation: 9" in prompt or "No more steps" in prompt:
        return {"answer": "The sum is 9."}
    return {"tool": "add", "arguments": {"a": 4, "b": 5}}
