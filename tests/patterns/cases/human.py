from patternry import Human

TASK = "Which colour should the boat be?"
ANSWER = "green"


def build(**fields):
    return Human(**fields)


def approve(pending):
    return "Paint it green."


def respond(request):
    raise AssertionError("A person uses no model.")
