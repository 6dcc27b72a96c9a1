from patternry import Direct, Handoff, ReAct
from patternry.testing import call

TASK = "How many chains do you have?"
ANSWER = "37"


def stock(part: str) -> int:
    """How many of a part are in stock."""
    return 37


def build(**fields):
    return Handoff([Direct(name="front"), ReAct([stock], name="store")], **fields)


def respond(request):
    offered = [tool.name for tool in request.tools]
    if "transfer_to_store" in offered:
        return call("transfer_to_store")
    if any(message.text == "37" for message in request.messages):
        return "We have 37."
    return call("stock", part="chain") if offered else "I could not look."
