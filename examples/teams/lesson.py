"""A teacher and a student talk for two rounds, and the answer is written from what they said."""

from patternry import Dialogue, Direct

TASK = "Why does ice float on water?"

teacher = Direct(name="teacher", instructions="You teach physics. Explain in at most two sentences.")
student = Direct(name="student", instructions="You are a curious pupil. Reply only with one short question.")

agent = Dialogue([teacher, student], rounds=2, instructions="Answer in at most three sentences.")

if __name__ == "__main__":
    result = agent.run(TASK)
    for turn in result.state["turns"]:
        print(f"{turn['speaker']}: {turn['text']}\n")
    print(result.text)
