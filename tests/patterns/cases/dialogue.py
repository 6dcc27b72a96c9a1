from patternry import Dialogue

TASK = "Why is the sky blue?"
ANSWER = "scatters"


def build(**fields):
    return Dialogue(**fields)


def respond(request):
    return "Why not red?" if "You are student" in request.messages[-1].text else "Air scatters blue light most."
