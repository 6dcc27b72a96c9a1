from patternry import CodeAct

TASK = "How many chains, saddles and pedals are in stock altogether?"


def stock(part: str) -> int:
    """How many of a part are in stock."""
    return next((count for name, count in {"chain": 37, "saddle": 12, "pedal": 54}.items() if name in part.lower()), 0)


def build():
    return CodeAct([stock])


def is_right(result):
    return "103" in result.text
