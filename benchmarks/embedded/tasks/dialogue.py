from patternry import Dialogue

TASK = "Which planet is closest to the Sun?"


def build():
    return Dialogue(rounds=1)


def is_right(result):
    return "mercury" in result.text.lower()
