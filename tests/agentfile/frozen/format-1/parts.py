from dataclasses import dataclass

from patternry import Agent, Direct


@dataclass
class Order:
    part: str


@dataclass(frozen=True, kw_only=True)
class Shout(Agent):
    marks: int = 1

    async def solve(self, task, ctx):
        return task.text.upper() + "!" * self.marks


def stock(part: str) -> int:
    """How many of a part are in stock."""
    return len(part)


def check(answer):
    return None if answer else "It is empty."


clerk = Direct(name="clerk")
