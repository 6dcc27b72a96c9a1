from patternry import LLMCompiler

TASK = "What is 1 + 2 + 3 + 3?"
ANSWER = "9"


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return LLMCompiler([add], **fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Write only the plan" not in prompt:
        is_short = "If more calls are needed" in prompt and "Result: 9" not in prompt
        return "Replan: add the halves." if is_short else "The sum is 9."
    if "made already" in prompt:
        return "3. add(a=$1, b=$2)\n4. join()"
    lines = ["1. add(a=1, b=2)", "2. add(a=3, b=3)", "3. join()"]
    written = request.messages[-2].text.splitlines() if "broke off" in prompt else []
    return "\n".join(line for line in lines if line not in written)
