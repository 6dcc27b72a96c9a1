from patternry import STORM

TASK = "The Skarvik ferry, in brief"
PAGES = [
    {"title": "Timetable", "text": "The Skarvik ferry crosses the fjord in 25 minutes."},
    {"title": "History", "text": "The Skarvik ferry has run since 1962."},
]


def search(query: str) -> list[dict[str, str]]:
    """Search the harbour's archive."""
    return PAGES if any(word in query.lower() for word in ("skarvik", "ferry")) else []


def build():
    return STORM([search], ["practitioner"], max_sections=1, turns=2)


def is_right(result):
    return bool(result.state["sources"]) and ("1962" in result.text or "25 minutes" in result.text)
