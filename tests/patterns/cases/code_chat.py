from patternry import CodeChat

TASK = "What is 6 times 7?"
ANSWER = "42"


def build(**fields):
    return CodeChat(**fields)


def respond(request):
    if any("Code output:\n42" in message.text for message in request.messages):
        return "It is 42. TERMINATE"
    return "```python\nprint(6 * 7)\n```"
