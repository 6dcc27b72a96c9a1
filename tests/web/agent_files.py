"""Agent files in every spelling that the loader takes, drawn from the patterns' own fields."""

from hypothesis import strategies as st

from patternry import ConfigError, agentfile
from patternry.agentfile.catalog import pattern_class, pattern_names
from patternry.agentfile.hints import Tools, fields_of
from patternry.core.types.model import Model

TEXTS = st.sampled_from(["sums", "Be brief.", 'Two\n"lines" \\ é ', "4", "<b>", "code"])
NAMES = st.sampled_from(["sums", "Rest of it", "2", "10", "constructor", "a-b"])
MODELS = st.sampled_from(["openai:m", "anthropic:other", {"name": "openai-chat:m", "temperature": 1.0}])
TOOLS = st.sampled_from(
    [
        "calculator",
        "files:notes",
        "parts.py:order",
        {"name": "files", "read_only": True},
        {"name": "files", "approval": True, "max_mb": 2},
        {"tool": "clock", "approval": True, "untrusted": True},
        {"tool": "parts.py:order", "name": "buy"},
        {"name": "searchable", "tools": ["clock"], "results": 3},
        {"pattern": "direct", "name": "speller"},
        "included.toml",
    ]
)
OTHER_AGENTS = st.sampled_from(["included.toml", "parts.py:writer", {"file": "included.toml", "name": "other"}])
HOOKS = st.sampled_from(["quarantine", "parts.py:audit", {"name": "redact", "patterns": [r"\d+"]}])
COMMON = {
    "name": NAMES,
    "model": MODELS,
    "instructions": TEXTS | st.just({"python": "parts.py:rule"}),
    "limits": st.sampled_from([{"model-calls": 3}, {"USD": 1.0, "per_tool": {"clock": 1}}, {"tool_calls": 2**60 + 1}]),
    "hooks": HOOKS | st.lists(HOOKS, max_size=2),
    "output": st.just("parts.py:Shape"),
    "tools": st.just("calculator, clock") | TOOLS | st.lists(TOOLS, max_size=3),
}


def respelt(name):
    return st.sampled_from([name, name.replace("_", "-"), name.title()])


def values(hint, folder, depth, nesting=2):
    def inner(of):
        return values(of, folder, depth, nesting - 1)

    agent = st.sampled_from(["direct", "ReAct"]) | OTHER_AGENTS
    ways = [
        (hint.takes_agent and depth, agents(folder, depth - 1)),
        (hint.takes_agent, agent),
        (nesting and hint.items, st.deferred(lambda: st.lists(inner(hint.items), min_size=1, max_size=3))),
        (nesting and hint.values, st.deferred(lambda: st.dictionaries(NAMES, inner(hint.values), max_size=3))),
        (hint.has(Tools), TOOLS),
        (hint.first(Model), MODELS),
        (hint.takes_function, st.just("parts.py:rule")),
        (hint.words, st.deferred(lambda: st.sampled_from(hint.words))),
        (hint.has(str), TEXTS),
        (hint.has(int), st.integers(0, 4)),
        (hint.has(float), st.sampled_from([0.75, 1.0, 1])),
        (hint.has(bool), st.booleans()),
        (True, st.just(False)),
    ]
    return st.one_of([way for is_possible, way in ways if is_possible])


@st.composite
def agents(draw, folder, depth=1):
    """Each key stays only if the loader accepts it, so the loader decides what a valid file is."""
    name = draw(st.sampled_from(pattern_names()[::-1]))  # early ones are drawn most, and direct has no fields
    kind = pattern_class(name)
    table = {draw(respelt("pattern")): draw(st.sampled_from([name, kind.__name__]))}
    own = {key: values(field.hint, folder, depth) for key, field in fields_of(kind).items()}
    own |= COMMON | {"models": st.dictionaries(st.sampled_from(kind.roles or ["none"]), MODELS, max_size=2)}
    for key in own:
        if draw(st.integers(0, 3)) < (2 if key in COMMON else 3):
            more = table | {draw(respelt(key)): draw(own[key])}
            try:
                agentfile.from_data(more, folder=folder)
            except ConfigError:
                continue
            table = more
    return table
