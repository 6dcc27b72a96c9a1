from patternry import Direct
from patternry.testing import ScriptedModel


def says(name, *replies, **fields):
    """A member that gives `replies` in order or, given one function, asks it."""
    script = replies[0] if len(replies) == 1 and callable(replies[0]) else replies
    return Direct(name=name, model=ScriptedModel(script), **fields)


def speakers(result):
    return [turn["speaker"] for turn in result.state["turns"]]


def python(code):
    return f"```python\n{code}\n```"


def select(member, task, more=""):
    return f"SELECTED: {member}\nTASK: {task}\nREASONING: It is the next step.\n{more}"
