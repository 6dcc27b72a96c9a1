from patternry import ReAct

TASK = "How many chains are in stock?"


def stock(part: str) -> str:
    """How many of a part are in stock."""
    return "37 in stock" if "chain" in part.lower() else "No such part."


def build():
    return ReAct([stock])


def is_right(result):
    return "37" in result.text
