from patternry import ReAct
from patternry.testing import call

TASK = "What is 2 + 3 + 4?"
ANSWER = "9"


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return ReAct([add], **fields)


def respond(request):
    sums = [message.text for message in request.messages if message.role == "tool" and message.text.isdigit()]
    if request.tools and len(sums) < 2:
        return call("add", a=int(sums[0]), b=4) if sums else call("add", a=2, b=3)
    return f"The sum is {sums[-1]}." if sums else "I could not add them."
