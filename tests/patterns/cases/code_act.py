from patternry import CodeAct

TASK = "What is 2 + 3 + 4?"
ANSWER = "9"


def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


def build(**fields):
    return CodeAct([add], **fields)


def respond(request):
    printed = [message.text for message in request.messages if message.text.startswith("The code printed")]
    if any("Total: 9" in text for text in printed):
        return "The sum is 9."
    if "No more code" in request.messages[-1].text:
        return "I could not add them."
    if any("So far: 5" in text for text in printed):
        return "```python\nprint('Total:', add(part, b=4))\n```"
    return "```python\npart = add(2, 3)\nprint('So far:', part)\n```"
