from patternry import Direct, ReviewedPlan

TASK = "Name the capital of Norway and the capital of Peru."


def build():
    return ReviewedPlan({"writer": Direct(description="Answers in one sentence.")}, max_iterations=2)


def is_right(result):
    return "Oslo" in result.text and "Lima" in result.text
