from patternry import Direct, Supervisor

TASK = "Name the boat and register it."
ANSWER = "Tern"


def register(name: str) -> str:
    """Register a boat."""
    return f"Registered {name}."


def build(**fields):
    return Supervisor([Direct(name="namer"), register], **fields)


def respond(request):
    heard = "\n".join(message.text for message in request.messages if message.role == "user")
    if request.messages[0].role != "system":
        return "Tern"
    if "Registered" in heard:
        return "ANSWER: The boat is registered as Tern."
    if "from namer" in heard:
        return "SELECTED: register\nTASK: Tern\nREASONING: It has a name now."
    return "SELECTED: namer\nTASK: Name a boat.\nREASONING: It needs a name first."
