"""An autonomous agent writes files toward its goals, and says what it is doing as it goes."""

from patternry import Autonomous
from patternry.tools import files

TASK = "Write a slogan for a bike shop to slogan.txt."

agent = Autonomous(
    tools=[files["write_file"], files["read_file"]],
    goals=["Write a greeting for its customers to greeting.txt."],
    constraints=["Each file holds one short sentence."],
    max_steps=6,
)

if __name__ == "__main__":
    events = agent.stream(TASK, workspace="shop")
    for event in events:
        if event.kind == "speak":
            print(f"… {event.text}")
    print(events.result.text)
