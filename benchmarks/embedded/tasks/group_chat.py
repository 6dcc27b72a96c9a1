from patternry import GroupChat

TASK = "Which planet is closest to the Sun?"


def build():
    return GroupChat(max_turns=4)


def is_right(result):
    return "mercury" in result.text.lower()
