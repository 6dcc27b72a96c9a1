from patternry import GroupChat

TASK = "What is 6 times 7?"
ANSWER = "42"


def build(**fields):
    return GroupChat(**fields)


def respond(request):
    solved = any("I get 42" in message.text for message in request.messages)
    if request.schema:
        return {"speaker": "reviewer" if solved else "solver"}
    return "Agreed: 42. TERMINATE" if solved else "I get 42."
