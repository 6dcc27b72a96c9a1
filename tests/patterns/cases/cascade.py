from patternry import Cascade

TASK = "What is 6 times 7?"
ANSWER = "42"


def build(**fields):
    return Cascade(**fields)


def respond(request):
    return "Six sevens.\nAnswer: 42"
