from patternry import CodeExecutor

TASK = "```python\nprint(6 * 7)\n```"
ANSWER = "42"


def build(**fields):
    return CodeExecutor(**fields)


def respond(request):
    raise AssertionError("The executor uses no model.")
