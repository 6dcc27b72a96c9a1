from patternry import Direct, Router

TASK = "When do you close on Saturdays?"


def build():
    prices = Direct(description="What things cost.", instructions="A tyre costs $23. Answer in one sentence.")
    hours = Direct(
        description="Opening hours.", instructions="The shop closes at 4 pm on Saturdays. Answer in one sentence."
    )
    return Router({"prices": prices, "hours": hours})


def is_right(result):
    return result.state["route"] == "hours" and "4" in result.text
