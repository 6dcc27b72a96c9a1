from patternry import Router

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return Router(**fields)


def respond(request):
    return {"route": "quick"} if request.schema else "It is Oslo."
