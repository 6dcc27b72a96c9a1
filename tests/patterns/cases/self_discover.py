from patternry import SelfDiscover

TASK = "Ann is taller than Bo, and Bo than Cy. Who is the shortest?"
ANSWER = "Cy is"


def build(**fields):
    return SelfDiscover(**fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "Which of them" in prompt:
        return {"modules": ["step_by_step"]}
    if "Reword each" in prompt:
        return {"adapted": ["Put the people in order."]}
    if "Write a short structure" in prompt:
        return {"steps": ["The order of height"]}
    return {"The order of height": "Ann, Bo, Cy", "answer": "Cy is."} if "filling in" in prompt else "Cy is."
