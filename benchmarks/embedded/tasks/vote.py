from patternry import Vote

TASK = "A box holds 6 bells. How many bells are in 7 boxes?"


def build():
    return Vote(samples=3)


def is_right(result):
    return "42" in result.state["votes"][0]["answer"]
