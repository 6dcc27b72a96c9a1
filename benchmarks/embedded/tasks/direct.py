from patternry import Direct

TASK = "What is the capital of Norway?"


def build():
    return Direct()


def is_right(result):
    return "Oslo" in result.text
