from patternry import LLMCompiler

TASK = "How many chains and how many saddles are in stock?"


def stock(part: str) -> str:
    """How many of a part are in stock."""
    return "37 in stock" if "chain" in part.lower() else "12 in stock" if "saddle" in part.lower() else "No such part."


def build():
    return LLMCompiler([stock])


def is_right(result):
    return "37" in result.text and "12" in result.text
