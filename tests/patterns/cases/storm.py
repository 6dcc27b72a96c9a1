from patternry import STORM

TASK = "The Skarvik ferry"
ANSWER = "1962 [1]"


def search(query: str) -> list[dict[str, str]]:
    """Search the archive."""
    return [{"title": "History", "url": "https://example.com/history", "text": "It has run since 1962."}]


def build(**fields):
    return STORM([search], ["critic"], turns=1, **fields)


def respond(request):
    prompt = "\n".join(message.text for message in request.messages)
    if "section headings" in prompt:
        return {"sections": ["History", "Service"]}
    if "Ask one short" in prompt:
        return {"question": "Since when?", "query": "ferry"}
    return "It began in 1962 [1]."
