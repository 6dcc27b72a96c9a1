from patternry import FanOut

TASK = "Which planet is closest to the Sun?"


def build():
    return FanOut()


def is_right(result):
    return "mercury" in result.text.lower()
