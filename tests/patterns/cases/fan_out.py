from patternry import FanOut

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return FanOut(**fields)


def respond(request):
    return "All agree on Oslo." if "Workers gave" in request.messages[-1].text else "It is Oslo."
