from patternry import Reflection

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return Reflection(**fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Draft to review" in prompt:
        return {"critique": "Name the city.", "verdict": "approve" if "review:\nIt is Oslo" in prompt else "revise"}
    return "It is Oslo." if "Critique:" in prompt else "A city by a fjord."
