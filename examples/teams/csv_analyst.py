"""A coder and an executor answer a question about a CSV file, which the code can read but not change."""

from pathlib import Path

from patternry import CodeChat
from patternry.tools import Sandbox

TASK = "What is the total quantity in sales.csv?"

agent = CodeChat(
    workspace=Path(__file__).parent / "data",
    sandbox=Sandbox(read_only=True),
    instructions="sales.csv has the columns date, part and quantity. Read it with csv.DictReader.",
    max_turns=5,
)

if __name__ == "__main__":
    print(agent.run(TASK).text)
