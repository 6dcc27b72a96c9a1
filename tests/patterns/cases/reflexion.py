from patternry import Reflexion

TASK = "What is the capital of Norway?"
ANSWER = "Oslo"


def build(**fields):
    return Reflexion(**fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Check the answer" in prompt:
        return {"feedback": "Checked.", "verdict": "wrong" if "Bergen" in prompt else "correct"}
    if "Why was it rejected" in prompt:
        return "Look further east."
    return "It is Oslo." if "further east" in prompt else "It is Bergen."
