from patternry import Chain, Direct

TASK = "What is 6 times 7?"
ANSWER = "42"


def has_a_number(answer):
    return None if any(map(str.isdigit, answer)) else "It holds no number."


def build(**fields):
    steps = {"work": Direct(), "tidy": str.strip, "answer": Direct(instructions="Give the result.")}
    return Chain(steps, {"work": has_a_number}, **fields)


def respond(request):
    return "It is 42." if "6 sevens" in request.messages[-1].text else "6 sevens make 42."
