from patternry import Cascade

TASK = "A box holds 6 bells. How many bells are in 7 boxes?"


def build():
    return Cascade()


def is_right(result):
    return "42" in result.text.rpartition("Answer")[2]
