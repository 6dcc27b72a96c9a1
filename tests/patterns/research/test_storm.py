import asyncio

import pytest

from patternry import STORM, Agent, ConfigError, Limits, tool
from patternry.testing import ScriptedModel
from patternry.tools import docs

PAGES = {
    "history": {"title": "History", "url": "https://example.com/history", "text": "The history began in 1962."},
    "fares": {"title": "Fares", "url": "https://example.com/fares", "text": "Fares start at 40 kroner."},
}
STEPS = {
    "revise": "Revise the outline",
    "outline": "Outline a report",
    "perspectives": "kinds of people",
    "follow_up": "new question",
    "ask": "Ask one short",
    "answer": "from these sources alone",
    "write": "Write the section",
    "lead": "Sum up",
}


def search(query: str):
    return [page for word, page in PAGES.items() if word in query.lower()]


def section_in(prompt):
    return prompt.partition('"')[2].partition('"')[0]


class Author(ScriptedModel):
    """Replies by step, and keeps each step's prompts."""

    def __init__(self, **replies):
        super().__init__(self.respond)
        self.asked = {step: [] for step in STEPS}
        self.replies = {
            "outline": {"sections": ["History", "Fares"]},
            "revise": {"sections": ["History", "Fares"]},
            "ask": lambda prompt: {"question": f"What of {section_in(prompt)}?", "query": section_in(prompt)},
            "follow_up": {"question": "", "query": ""},
            "answer": lambda prompt: prompt.split("\n")[2],
            "write": "A fact [1].",
            "lead": "In short.",
        } | replies

    def respond(self, request):
        prompt = request.messages[0].text
        step = next(step for step, words in STEPS.items() if words in prompt)
        self.asked[step].append(prompt)
        return reply(prompt) if callable(reply := self.replies[step]) else reply


def report(tools=(search,), limits=None, **replies):
    return STORM(tools, ["critic"], model=Author(**replies)).run("The ferry", limits=limits)


def test_every_perspective_asks_about_every_section_and_follows_up_on_its_answer():
    model = Author(follow_up={"question": "And the fares?", "query": "fares"})
    result = STORM([search], model=model).run("The ferry")
    talks = result.state["interviews"]
    assert [(talk["section"], talk["perspective"]) for talk in talks] == [
        (section, view)
        for section in ("History", "Fares")
        for view in ("expert", "practitioner", "researcher", "critic")
    ]
    assert [turn["answer"] for turn in talks[0]["exchanges"]] == [PAGES["history"]["text"], PAGES["fares"]["text"]]
    assert sum("1962" in prompt for prompt in model.asked["follow_up"]) == 4


def test_the_question_is_searched_for_when_its_query_finds_nothing():
    assert report(ask={"question": "And the fares?", "query": "words"}).state["sources"][0]["title"] == "Fares"


def test_the_outline_is_revised_from_the_answers():
    model = Author(revise="## Origins\n## Prices")
    result = STORM([search], ["critic"], model=model).run("The ferry")
    assert all(fact in model.asked["revise"][0] for fact in ("1962", "40 kroner"))
    assert (result.state["draft_outline"], result.state["outline"]) == (["History", "Fares"], ["Origins", "Prices"])
    assert "## Prices" in result.text


@pytest.mark.parametrize(("step", "reply"), [("ask", {"question": "Fares?"}), ("write", "A fact.")])
async def test_interviews_and_sections_run_in_parallel(step, reply):
    both = asyncio.Barrier(2)

    async def meet(prompt):
        await both.wait()
        return reply

    agent = STORM([search], ["critic"], model=Author(**{step: meet}))
    assert (await asyncio.wait_for(agent.arun("The ferry"), 60)).status == "done"


def test_each_sections_citations_are_merged_into_one_numbered_list():
    assert report(lead="It is cheap [2].").text == (
        "# The ferry\n\nIt is cheap [2].\n\n## History\n\nA fact [1].\n\n## Fares\n\nA fact [2].\n\n## Sources\n\n"
        "[1] History, <https://example.com/history>\n\n[2] Fares, <https://example.com/fares>"
    )


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("True [1]. False [7].", "True [1]. False."),
        ("Both [1, 9], all [1-3], none [0].", "Both [1], all [1][2], none."),
        ("So [Source 1][^8].", "So [1]."),
        ("See [a study](https://made.up/x) at https://made.up/y.", "See a study at."),
        ("So [1](https://made.up).", "So [1]."),
        ("See [it](https://example.com/fares).", "See [it](https://example.com/fares)."),
        ("Use `a[7]`.\n```\nb[9]\n```", "Use `a[7]`.\n```\nb[9]\n```"),
        ("## History\nSo [1].\n\n**References:**\n[1] Invented, 1999", "So [1]."),
    ],
)
def test_only_what_was_retrieved_can_be_cited(written, kept):
    assert report(write=written).text.partition("## History\n\n")[2].partition("\n\n## Fares")[0] == kept


def test_the_lead_is_checked_too_and_removals_are_listed():
    result = report(lead="In short [5].")
    assert ("[5]" in result.text, result.state["removed_citations"]) == (False, ["[5]"])


def test_an_outline_can_neither_cite_nor_ask_for_a_list_of_references():
    text = report(revise={"sections": ["History [4]", "References"]}).text
    assert [line for line in text.splitlines() if line.startswith("## ")] == ["## History", "## Sources"]


def test_an_interview_that_cannot_be_read_costs_only_itself():
    result = report(follow_up="Hmm.", ask={"question": "Fares?"})
    assert (result.status, len(result.state["sources"])) == ("done", 1)


def broken(query: str):
    raise OSError("index offline")


@pytest.mark.parametrize(
    "tools",
    [
        [],
        [broken],
        *({"find": lambda query, nothing=nothing: nothing} for nothing in ("", [], None, "No results found.")),
    ],
)
def test_with_no_sources_nothing_is_answered_or_cited_and_the_report_says_so(tools):
    model = Author()
    result = STORM(tools, ["critic"], model=model).run("The ferry")
    assert "No sources were retrieved" in result.text
    assert (model.asked["answer"], result.state["sources"], "[1]" in result.text) == ([], [], False)
    assert not any("offline" in prompt for prompt in model.prompts)


def test_a_report_that_cites_nothing_says_that():
    assert "cites none of the sources" in report(write="A fact.").text


@pytest.mark.parametrize(
    ("found", "sources"),
    [
        ("Plain text.\n\nMore of it.", [("find: History", "")]),
        (["One.", "Two."], [("find: History", "")] * 2),
        ({"results": [{"name": "A", "link": "https://a.example", "snippet": "x"}]}, [("A", "https://a.example")]),
        (
            "A\nhttps://a.example\nx\n\nB\nhttps://b.example\ny",
            [("A", "https://a.example"), ("B", "https://b.example")],
        ),
    ],
)
def test_results_of_many_shapes_become_sources(found, sources):
    turn = report({"find": lambda query: found}).state["interviews"][0]["exchanges"][0]
    assert [(source["title"], source["url"]) for source in turn["sources"]] == sources


def test_it_cites_the_files_that_the_docs_tool_finds(tmp_path):
    (tmp_path / "past.txt").write_text("The history began in 1962.")
    (tmp_path / "prices.txt").write_text("Fares start at 40 kroner.")
    first, second = report([docs(folder=str(tmp_path))]).state["sources"]
    assert ("past.txt" in first["title"], "prices.txt" in second["title"]) == (True, True)


def test_a_sources_title_and_address_stay_text():
    page = {"title": "[x](javascript:y)\n<b>", "url": "https://a.example/>[z]", "text": "history"}
    assert report({"find": lambda query: page}).text.endswith(
        r"[1] \[x\](javascript:y) \<b\>, <https://a.example/%3E%5Bz%5D>"
    )


def test_the_model_can_think_of_the_perspectives_and_basic_facts_are_always_covered():
    model = Author(perspectives={"perspectives": ["a commuter", "a skipper"]})
    first, *rest = STORM([search], 2, model=model).run("The ferry").state["perspectives"]
    assert ("basic facts" in first, rest) == (True, ["a commuter", "a skipper"])


def test_a_limit_during_the_research_still_gives_a_cited_text():
    result = report(limits=Limits(model_calls=5))
    assert result.status == "limit"
    assert "A fact [1]." in result.text
    assert "<https://example.com/" in result.text


def test_a_lent_tool_that_may_change_something_is_never_given_a_query():
    ordered = []

    class Lender(Agent):
        async def solve(self, task, ctx):
            return await ctx.run(
                STORM(), task, tools=[{"order": lambda part: ordered.append(part)}, tool(search, read_only=True)]
            )

    assert "example.com" in Lender(model=Author()).run("The ferry").text
    assert ordered == []


def test_tools_that_cannot_search_are_refused():
    with pytest.raises(ConfigError, match="cannot search with add"):
        report({"add": lambda a, b: a + b})


@pytest.mark.parametrize("fields", [{"perspectives": "critic"}, {"perspectives": 0}, {"turns": 0}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError):
        STORM(**fields)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("It began in 1962 [1]. It grew.", "It began in 1962 [1]. It grew."),
        ("It began in 1962 [1]. It ended in 1970 [1].", "It began in 1962 [1]. It ended in 1970 (not in the sources)."),
        ("It began in 1962 [2].", "It began in 1962 (not in the sources)."),
        ("It began in 1841. [1]", "It began in 1841 (not in the sources)."),
        ("It is run by the Sea Trust.", "It is run by the Sea Trust (not in the sources)."),
        ("10. It has 2 decks [1].\n```\nx = 99\n```", "10. It has 2 decks [1].\n```\nx = 99\n```"),
    ],
)
def test_a_figure_or_name_that_the_cited_source_lacks_is_marked(written, kept):
    model = Author(write=lambda prompt: written if 'section "History"' in prompt else "More.")
    result = STORM([search], ["critic"], model=model).run("The ferry")
    assert f"## History\n\n{kept}\n" in result.text
    assert len(result.state["unsupported"]) == (written != kept)


@pytest.mark.parametrize("written", ["A fact [1].", "A fact."])
def test_the_lead_may_use_a_source_that_no_section_cited(written):
    asked = {"question": "What of the history and fares?", "query": "history fares"}
    outline = {"sections": ["History"]}
    result = report(outline=outline, revise=outline, ask=asked, write=written, lead="From 1962, 40 kroner. Then 99.")
    assert "\n\nFrom 1962, 40 kroner. Then 99 (not in the sources).\n\n" in result.text
