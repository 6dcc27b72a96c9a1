from patternry import Chain

TASK = "A box holds 6 bells. How many bells are in 7 boxes?"


def build():
    return Chain()


def is_right(result):
    return "42" in result.text
