from patternry import Desk, Direct, ReAct
from patternry.testing import call

TASK = "How many chains do you have?"
ANSWER = "37"


def stock(part: str) -> int:
    """How many of a part are in stock."""
    return 37


def build(**fields):
    return Desk({"store": ReAct([stock]), "catalogue": Direct()}, settle=["store"], **fields)


def respond(request):
    wanted = request.schema["properties"] if request.schema and "properties" in request.schema else {}
    heard = "\n".join(message.text for message in request.messages)
    if "topics" in wanted:
        return {"topics": ["store", "catalogue"]}
    if "verdict" in wanted:
        return {"reason": "It is right.", "verdict": "PASS"}
    if "Our helpers found" in heard:
        return "We have 37 chains."
    if any(message.role == "tool" for message in request.messages):
        return {"answer": "There are 37.", "figures": [{"name": "chains", "value": 37}]}
    if request.tools:
        return call("stock", part="chain")
    return {"answer": "There were 40.", "figures": [{"name": "chains", "value": 40}]}
