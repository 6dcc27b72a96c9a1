from patternry import Autonomous

TASK = "Find out how many chains are in stock."


def stock(part: str) -> str:
    """How many of a part are in stock."""
    return "37 in stock" if "chain" in part.lower() else "No such part."


def build():
    return Autonomous([stock], max_steps=4)


def is_right(result):
    return "37" in result.text
