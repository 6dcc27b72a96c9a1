from patternry import LATS, tool

TASK = "How many chains are in stock?"


@tool(read_only=True)
def stock(part: str) -> str:
    """How many of a part are in stock."""
    return "37 in stock" if "chain" in part.lower() else "12 in stock" if "saddle" in part.lower() else "No such part."


def build():
    return LATS([stock], samples=2, rollouts=2, max_depth=3)


def is_right(result):
    return "37" in result.text
