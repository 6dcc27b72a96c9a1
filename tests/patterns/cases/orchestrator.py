from patternry import Orchestrator

TASK = "Name the capitals of two countries."
ANSWER = "Oslo and Lima"


def build(**fields):
    return Orchestrator(**fields)


def respond(request):
    text = request.messages[-1].text
    if request.schema:
        return {"subtasks": [{"task": f"Name the capital of {land}."} for land in ("Norway", "Peru")]}
    if "Workers gave" in text:
        return " and ".join(city for city in ("Oslo", "Lima") if city in text) or "I found neither."
    return "Oslo" if "Norway" in text else "Lima"
