from patternry import Direct, ReviewedPlan

TASK = "Name the capitals of two countries."
ANSWER = "Lima"


def build(**fields):
    return ReviewedPlan({"writer": Direct()}, **fields)


def subtask(land, **more):
    roles = {"executor": "writer", "critic": "critic", "kind": "analysis"}
    return {"task": f"Name the capital of {land}.", "deliverable": "A name", "verify": "It is a city", **roles, **more}


def respond(request):
    heard = "\n".join(message.text for message in request.messages)
    if "Split the task" in heard:
        return {"subtasks": [subtask("Norway"), subtask("Chile"), subtask("Peru", depends_on=[1])]}
    if "Review a piece of work" in heard:
        return "VERDICT: APPROVE"
    return "Lima" if "Peru" in heard else "Oslo" if "Norway" in heard else "Santiago"
