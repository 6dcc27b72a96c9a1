"""A chief leads two teams, each with a supervisor of its own. One limit covers them all."""

from patternry import Direct, Limits, Supervisor

TASK = "How many chains are in stock, and when does the shop close on Saturday?"


def stock(part: str) -> str:
    """How many of a part are in stock."""
    counts = {"chain": 37, "tyre": 14, "saddle": 5}
    return ", ".join(f"{count} {name}s" for name, count in counts.items() if name in part.lower()) or "No such part."


workshop = Supervisor(
    [stock, Direct(name="mechanic", description="Explains repairs.")],
    name="workshop",
    description="Knows what is in stock, and how to repair a bike.",
    max_turns=3,
    ask_user=False,
)
front_desk = Supervisor(
    [
        Direct(
            name="receptionist",
            description="Knows the opening hours.",
            instructions="The shop is open from 9:00 to 18:00 on weekdays, and from 10:00 to 14:00 on Saturday.",
        ),
        Direct(name="writer", description="Writes letters to customers."),
    ],
    name="front desk",
    description="Knows when the shop opens and closes, and writes to customers.",
    max_turns=3,
    ask_user=False,
)

agent = Supervisor([workshop, front_desk], name="chief", max_turns=5, ask_user=False, limits=Limits(model_calls=30))

if __name__ == "__main__":
    result = agent.run(TASK)
    print(result.text)
    for name, usage in result.usage.by_agent.items():
        print(f"{name}: {usage.model_calls} calls, {usage.tokens} tokens")
