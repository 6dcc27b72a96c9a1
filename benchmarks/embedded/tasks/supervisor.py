from patternry import Direct, Supervisor

TASK = "How many chains are in stock?"


def build():
    storekeeper = Direct(
        name="storekeeper",
        description="Knows what is in stock.",
        instructions="You keep the store, which holds 12 saddles, 37 chains and 5 forks. Answer in one sentence.",
    )
    translator = Direct(name="translator", description="Translates text into French.")
    return Supervisor([translator, storekeeper], max_turns=4)


def is_right(result):
    return "37" in result.text
