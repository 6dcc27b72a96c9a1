from patternry import Autonomous

TASK = "What is 2 + 3 + 4?"
ANSWER = "9"


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return Autonomous([add], **fields)


def respond(request):
    results = [message.text.partition("add returned:\n")[2].partition("\n")[0] for message in request.messages]
    sums = [int(result) for result in results if result.isdigit()]
    if len(sums) < 2:
        tool = {"name": "add", "args": {"a": sums[0], "b": 4} if sums else {"a": 2, "b": 3}}
    else:
        tool = {"name": "finish", "args": {"response": f"The sum is {sums[-1]}."}}
    return {"thoughts": {"text": "Adding.", "speak": "I am adding."}, "tool": tool}
