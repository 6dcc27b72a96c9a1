from patternry import Checked

TASK = "What is the capital of Norway?"


def is_short(answer):
    return "Use fewer than 300 characters." if len(answer) >= 300 else None


def build():
    return Checked(rules=[is_short], judge=True)


def is_right(result):
    return "Oslo" in result.text
