"""A product manager, a coder and an executor share one chat."""

from patternry import CodeExecutor, Direct, GroupChat

TASK = "We need a program that counts the days from 2026-03-01 to 2026-12-24."

manager = Direct(
    name="manager",
    description="Says what to build, and reports the result.",
    instructions="You are the product manager and never write code. First say in one sentence what the program must "
    "print. Once the executor has shown its output, state the result.",
)
coder = Direct(
    name="coder",
    description="Writes and fixes Python.",
    instructions="Write one short, complete program in a ```python block. It must print its result.",
)


def next_speaker(messages):
    """A failure goes back to the coder. Return None, or drop the selector, to let the model choose."""
    last = messages[-1]
    if last.name == "executor":
        return "manager" if last.text.startswith("exitcode: 0") else "coder"
    return {"manager": "coder", "coder": "executor"}.get(last.name, "manager")


def is_reported(messages):
    return [message.name for message in messages[-2:]] == ["executor", "manager"]


agent = GroupChat(
    [manager, coder, CodeExecutor(name="executor")],
    selector=next_speaker,
    until=is_reported,
    max_turns=8,
    # A small manager that is told of TERMINATE guesses the result and ends the chat.
    prompts={"turn": "You are the {name}.", "ending": "Respond to the last message."},
)

if __name__ == "__main__":
    result = agent.run(TASK)
    for turn in result.state["turns"]:
        print(f"{turn['speaker']}: {turn['text']}\n")
    print(result.text)
