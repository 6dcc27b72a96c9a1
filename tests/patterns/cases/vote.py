from patternry import Vote

TASK = "What is 6 times 7?"
ANSWER = "42"


def build(**fields):
    return Vote(**fields)


def respond(request):
    return "Six sevens.\nAnswer: 42"
