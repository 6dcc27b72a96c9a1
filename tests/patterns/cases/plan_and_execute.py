from patternry import PlanAndExecute

TASK = "Which river runs through the capital of France?"
ANSWER = "Seine"


def build(**fields):
    return PlanAndExecute(**fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Do not solve it yet" in prompt:
        return {"steps": ["Find the capital.", "Find its lake."]}
    if "What next?" in prompt:
        return {"decision": "replan", "steps": ["Find its river."]} if "lake" in prompt else {"decision": "continue"}
    return "The Seine." if "Result: Paris" in prompt else "Paris"
