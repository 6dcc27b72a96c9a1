from patternry import Desk, Direct, ReAct

TASK = "How many chains are in stock?"


def stock(part: str) -> str:
    """How many of a part are in stock."""
    return "37 in stock" if "chain" in part.lower() else "No such part."


def build():
    hours = Direct(description="Opening hours.", instructions="The shop is open from 9 to 5.")
    return Desk({"hours": hours, "stock": ReAct([stock], description="What is in stock.")})


def is_right(result):
    return "37" in result.text
