from patternry import Review
from patternry.testing import call

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return Review(**fields)


def respond(request):
    heard = "\n".join(message.text for message in request.messages)
    if "Review a piece of work" in heard:
        if "Bergen" in heard:
            return "BLOCKER | accuracy | the answer | Bergen is not the capital | Name the capital\nVERDICT: REVISE"
        return "VERDICT: APPROVE"
    if "Now do the task again" in heard:
        return "It is Oslo."
    if "A reviewer sent" not in heard:
        return "It is Bergen."
    if "F1: " in heard or not request.tools:
        return "ADDRESSED: F1 | I will name the capital."
    return call("read_file", path="TASK_CONTEXT.md")
