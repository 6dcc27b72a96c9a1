from patternry import ReWOO

TASK = "What is 2 + 3 + 4?"
ANSWER = "9"


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return ReWOO([add], **fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Write only the plan" in prompt:
        return 'Plan: Add.\n#E1 = add(a=2, b=3)\n#E2 = LLM(task="Spell the last term.")\n#E3 = add(a=#E1, b=4)'
    return "The sum is 9." if "Result: 9" in prompt else "four"
