from patternry import CodeChat

TASK = "What is the sum of the squares of the numbers from 1 to 37?"


def build():
    return CodeChat(max_turns=4)


def is_right(result):
    return "17575" in result.text.replace(",", "")
