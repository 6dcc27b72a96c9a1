from patternry import Orchestrator

TASK = "Name the capital of Norway and the capital of Peru."


def build():
    return Orchestrator(max_subtasks=3)


def is_right(result):
    return len(result.state["plan"]) == 2 and "Oslo" in result.text and "Lima" in result.text
