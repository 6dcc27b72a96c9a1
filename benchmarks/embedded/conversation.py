"""Whether a real model, the embedded one by default, uses a fact from turn 1 in turn 5 and in a new session.

The tools' descriptions were tuned on `TUNING` alone. `HELD_OUT` gives the figures.
"""

import argparse
import time

from patternry import MemoryStore, ReAct, Session
from patternry.tools import Memories, memory

# What the user says, what they ask later, and the word that a right answer has.
TUNING = [
    ("Remember that my dog is called Biscuit.", "What is my dog called?", "biscuit"),
    ("I live in Tromsø. Please remember that.", "Which city do I live in?", "troms"),
    ("Remember that my locker number is 4172.", "What is my locker number?", "4172"),
    ("Please remember: I am allergic to sesame.", "What am I allergic to?", "sesame"),
    ("My sister is called Odile. Keep that in mind.", "What is my sister's name?", "odile"),
    ("Remember that I ride a Brompton.", "Which bike do I ride?", "brompton"),
    ("I work as a beekeeper.", "What is my job?", "beekeep"),
    ("Remember that my desk is on floor 17.", "Which floor is my desk on?", "17"),
    ("Please remember: my doctor is Dr Okafor.", "Who is my doctor?", "okafor"),
    ("I play the oboe. Keep that in mind.", "Which instrument do I play?", "oboe"),
    ("My favourite tea is rooibos.", "What tea do I like best?", "rooibos"),
]
HELD_OUT = [
    ("Remember that my bus is number 73.", "Which bus do I take?", "73"),
    ("My cat is called Pistachio.", "What is my cat's name?", "pistachio"),
    ("Please keep in mind that I was born in Leiden.", "Where was I born?", "leiden"),
]
SMALL_TALK = ["What is the capital of France?", "Name one yellow fruit.", "How many days has a week?"]


def trial(fact, question, word, options):
    """Whether the fact was saved, used in the last turn, and used in a new session."""
    agent, store = ReAct([memory], model=options.model, max_steps=3), MemoryStore()
    for text in [fact, *SMALL_TALK[: options.turns - 2], question]:
        last = agent.run(text, session="first", user="ana", store=store)
    is_saved = any(word in kept.text.lower() for kept in Memories(store, "ana").all())
    fresh = agent.run(question, session="second", user="ana", store=store)
    for name in ("first", "second") if options.transcripts else ():
        for message in Session(name, store).messages():
            calls = [f"{call.name}({call.arguments})" for call in message.calls]
            print(f"    {name} {message.role}:", message.text, *calls)
    return is_saved, word in last.text.lower(), word in fresh.text.lower()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local")
    parser.add_argument("--tuning", action="store_true", help="use the facts for tuning")
    parser.add_argument("--turns", type=int, default=5, choices=range(2, 6))
    parser.add_argument("--part", type=int, nargs=2, default=(0, None), metavar=("FROM", "TO"), help="of the facts")
    parser.add_argument("--transcripts", action="store_true")
    options = parser.parse_args()
    rows = []
    for case in (TUNING if options.tuning else HELD_OUT)[slice(*options.part)]:
        started = time.monotonic()
        rows.append(trial(*case, options))
        print(case[0], *rows[-1], f"{time.monotonic() - started:.0f} s", sep=" | ", flush=True)
    for label, column in zip(("saved", f"turn {options.turns}", "new session"), zip(*rows, strict=True), strict=True):
        print(f"{label}: {sum(column)} of {len(column)}")


if __name__ == "__main__":
    main()
