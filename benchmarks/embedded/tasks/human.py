from patternry import Human

TASK = "Which colour should the boat be?"


def build():
    return Human()


def approve(pending):
    return "Green."


def is_right(result):
    return result.text == "Green."
