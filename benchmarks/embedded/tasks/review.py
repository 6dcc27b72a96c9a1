from patternry import Direct, Review

TASK = "In one sentence, tell readers that the library is closed on Monday."


def is_signed(answer):
    """The task does not ask for this, so the first attempt fails and the whole loop has to run."""
    return None if "front desk" in answer.lower() else 'The notice must end with "Ask at the front desk."'


def build():
    return Review(Direct(), rules=[is_signed], max_iterations=3)


def is_right(result):
    text = result.text.lower()
    return "monday" in text and text.rstrip(".\"' ").endswith("ask at the front desk") and "must" not in text
