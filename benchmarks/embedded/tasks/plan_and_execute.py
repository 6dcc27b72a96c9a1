from patternry import PlanAndExecute

TASK = "Name the capital of France, and then the river that runs through it."


def build():
    return PlanAndExecute(replans=1, max_steps=3)


def is_right(result):
    return "Paris" in result.text and "Seine" in result.text
