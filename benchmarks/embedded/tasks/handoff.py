from patternry import Direct, Handoff

TASK = "How many chains are in stock?"


def build():
    front = Direct(name="front", instructions="You know nothing about the stock. Transfer such questions at once.")
    storekeeper = Direct(
        name="storekeeper",
        description="Knows what is in stock.",
        instructions="You keep the store, which holds 12 saddles, 37 chains and 5 forks. Answer in one sentence.",
    )
    return Handoff([front, storekeeper])


def is_right(result):
    return result.state["speakers"][-1] == "storekeeper" and "37" in result.text
