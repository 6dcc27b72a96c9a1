from patternry import Direct

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return Direct(**fields)


def respond(request):
    return "It is Oslo."
