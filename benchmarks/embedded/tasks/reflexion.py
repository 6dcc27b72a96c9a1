from patternry import Reflexion

TASK = "Name one animal."
SEA_ANIMALS = ("fish", "shark", "whale", "dolphin", "octopus", "seal", "crab", "squid", "turtle", "orca", "seahorse")


def lives_in_the_sea(answer):
    """The task does not mention this rule, so the first attempt fails and the second has a lesson to use."""
    return any(animal in answer.lower() for animal in SEA_ANIMALS), "It must be an animal that lives in the sea."


def build():
    return Reflexion(evaluator=lives_in_the_sea)


def is_right(result):
    return lives_in_the_sea(result.text)[0]
