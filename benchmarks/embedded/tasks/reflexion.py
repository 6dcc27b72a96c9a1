import re

from patternry import Reflexion

TASK = "In one word, what is the capital of Norway?"


def in_capitals(answer):
    """The task does not mention this rule, so the first attempt fails and the second has a lesson to use."""
    return bool(re.search("[A-Z]{3}", answer)), "Write the city in uppercase letters."


def build():
    return Reflexion(evaluator=in_capitals)


def is_right(result):
    return "OSLO" in result.text
