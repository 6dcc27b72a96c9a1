from patternry import Reflection

TASK = "In one sentence, name the capital of Norway and the capital of Sweden."


def build():
    return Reflection(rounds=1)


def is_right(result):
    return "Oslo" in result.text and "Stockholm" in result.text
