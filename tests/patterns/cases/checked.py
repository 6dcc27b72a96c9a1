from patternry import Checked, Direct

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def is_not_bergen(answer):
    return "Bergen is not the capital." if "Bergen" in str(answer) else None


def build(**fields):
    return Checked(rules=[is_not_bergen], judge=True, stronger=Direct(name="expert"), **fields)


def respond(request):
    if request.schema:
        return {"reason": "It is right.", "verdict": "PASS"}
    return "It is Oslo." if "was blocked" in request.messages[-1].text else "It is Bergen."
