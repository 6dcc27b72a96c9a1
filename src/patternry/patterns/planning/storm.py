"""STORM (Shao et al. 2024, arXiv 2402.14207): research a topic from several perspectives, then write it up."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial

from patternry.core.agents.agent import Agent
from patternry.core.agents.context import Context, retraces_first_edition
from patternry.core.base.errors import ConfigError, ReplyError, require_count
from patternry.core.base.json_data import as_text
from patternry.core.parsing.replies import Unreadable
from patternry.core.runtime.toolsets import check_tools
from patternry.core.types.messages import Task
from patternry.core.types.result import Output
from patternry.core.types.tool import Tool, ToolLike
from patternry.patterns.common.endings import Gap, end_if_incomplete
from patternry.patterns.common.outlines import listed, read_outline, read_steps
from patternry.patterns.common.schemas import TEXT, list_of, object_schema
from patternry.patterns.common.verdicts import fields_of
from patternry.patterns.common.workers import bullets
from patternry.patterns.planning.citations import OWN_LIST, Bibliography
from patternry.patterns.planning.sources import Source, distinct, most_relevant, numbered, retrieve, search_tools

PERSPECTIVES = {
    "expert": "an expert, who wants to know exactly how it works",
    "practitioner": "a practitioner, who wants to put it to use",
    "researcher": "a researcher, who wants the evidence and the open questions",
    "critic": "a critic, who looks for limits, risks and objections",
}
_BASIC_FACTS = "a reporter, who wants the basic facts"
_HEADING_CHARS = 50  # given more, a small model writes the section, from memory

PROMPTS = {
    "outline": """\
Topic: {task}

Outline a report on it: at most {count} section headings, of a few words each, with no introduction or conclusion. \
Reply as JSON: {"sections": ["..."]}""",
    "perspectives": """\
Topic: {task}

Outline:
{outline}

Describe {count} kinds of people who would ask very different questions about it, each in one line. \
Reply as JSON: {"perspectives": ["who, and what they care about"]}""",
    "ask": """\
You are {perspective}. You are researching "{section}" for a report on: {task}

Ask one short question. Add a search query that names the topic. Reply as JSON: {"question": "...", "query": "..."}""",
    "follow_up": """\
You are {perspective}. You are researching "{section}" for a report on: {task}

{interview}

Ask one short, new question that follows from this, or leave it empty if you know enough. \
Add a search query that names the topic. Reply as JSON: {"question": "...", "query": "..."}""",
    "answer": """\
Sources:
{sources}

Answer briefly, from these sources alone. If they do not say, say so.
Question: {question}""",
    "revise": """\
Topic: {task}

Draft outline:
{outline}

What the research found:
{interviews}

Revise the outline to fit what was found: {count} short section headings at most. \
Reply as JSON: {"sections": ["..."]}""",
    "write": """\
Sources:
{sources}

Write the section "{section}" of a report on: {task}
Use only these sources, and give only the text, with no heading and no list of sources. \
State nothing that they do not. End every sentence with the number of its source in square brackets, such as [1].\
""",
    "write_unsourced": """\
Readers ask:
{questions}

Write the section "{section}" of a report on: {task}
There are no sources, so cite none and keep to what is well known. Give only the text, with no heading.""",
    "lead": """\
{report}

Sum up this report in three sentences at most, keeping its citation numbers. Give only the summary.""",
}


@dataclass
class Exchange:
    question: str
    answer: str = ""
    sources: list[Source] = field(default_factory=list)


@dataclass
class Interview:
    section: str
    perspective: str
    exchanges: list[Exchange] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join(f"Q: {turn.question}\nA: {turn.answer or '(nothing was found)'}" for turn in self.exchanges)


@dataclass
class Section:
    heading: str
    points: list[str] = field(default_factory=list)
    text: str = ""
    """It cites `sources` from 1 up."""
    sources: list[Source] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.heading} ({'; '.join(self.points)})" if self.points else self.heading


@dataclass
class Research:
    """What one run works with, and has found so far."""

    task: Task
    ctx: Context
    tools: Mapping[str, Tool]
    sections: list[Section] = field(default_factory=list)
    interviews: list[Interview] = field(default_factory=list)

    @property
    def sources(self) -> list[Source]:
        return distinct(source for talk in self.interviews for turn in talk.exchanges for source in turn.sources)

    @property
    def shown(self) -> list[Source]:
        """To the sections' writers."""
        return distinct(source for section in self.sections for source in section.sources)

    def material(self, section: Section, count: int) -> tuple[list[Source], list[str]]:
        """The sources that fit a section best, whoever found them, and the questions that were asked about it."""
        talks = [talk for talk in self.interviews if talk.section == section.heading]
        questions = list(dict.fromkeys(turn.question for talk in talks for turn in talk.exchanges))
        keys = {source.key for talk in talks for turn in talk.exchanges for source in turn.sources}
        ranked = sorted(self.sources, key=lambda source: source.key not in keys)  # of equals, its own come first
        return most_relevant(ranked, " ".join([str(section), *questions]), count), questions

    def bibliography(self) -> Bibliography:
        return Bibliography(self.task.text, checks_support=not retraces_first_edition(self.ctx))

    def body(self, bibliography: Bibliography) -> str:
        written = [section for section in self.sections if section.text]
        return "\n\n".join(
            f"## {bibliography.check(part.heading, ()) or 'Notes'}\n\n{bibliography.check(part.text, part.sources)}"
            for part in written
        )

    def finish(self, text: str, bibliography: Bibliography) -> str:
        self.ctx.note(bibliography.to_state())
        return f"{text}\n\n{bibliography.appendix(self.shown)}"


@dataclass(frozen=True)
class STORM(Agent[Output]):
    """Interview the sources from several perspectives, then write a report whose citations code has checked."""

    tools: ToolLike = ()
    """Search tools. Each takes one query."""
    perspectives: Mapping[str, str] | Sequence[str] | int = ()
    """Descriptions by name, a list of default names and descriptions, or how many the model is to think of."""
    _: KW_ONLY
    max_sections: int = 4
    turns: int = 2
    """The most questions from one perspective on one section."""
    max_sources: int = 6
    """How many sources a section is written from."""

    pattern = "storm"
    roles = ("planner", "interviewer", "expert", "writer")
    default_prompts = PROMPTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_tools(self.tools)
        for name in ("max_sections", "turns", "max_sources"):
            require_count(name, getattr(self, name))
        if isinstance(self.perspectives, int):
            require_count("perspectives", self.perspectives)
        else:
            _described(self.perspectives)

    async def solve(self, task: Task, ctx: Context) -> str:
        research = Research(task, ctx, await search_tools(ctx, self.tools))
        async with ctx.closing(partial(self._wrap_up, research)):
            research.sections = await self._outline(research)
            ctx.note(draft_outline=[section.heading for section in research.sections])
            ctx.draft(bullets(map(str, research.sections)))

            views = await self._perspectives(research)
            pairs = [(section, view) for section in research.sections for view in views]
            research.interviews = [Interview(section.heading, view) for section, view in pairs]
            ctx.note(perspectives=views, interviews=research.interviews)
            await ctx.gather(
                *(self._interview(research, talk, views[talk.perspective]) for talk in research.interviews)
            )

            research.sections = await self._revise(research)
            ctx.note(outline=[section.heading for section in research.sections], sections=research.sections)
            await ctx.gather(*(self._write(research, section) for section in research.sections))
        report = await self._compile(research)
        unwritten = [section.heading for section in research.sections if not section.text]
        gaps = [Gap(f"The section {heading!r}", "failed", "The writer gave no text.") for heading in unwritten]
        await end_if_incomplete(ctx, report, gaps)
        return report

    async def _outline(self, research: Research, step: str = "outline", **values: str) -> list[Section]:
        ctx = research.ctx
        heading = TEXT | {"maxLength": _HEADING_CHARS} if ctx.is_small("planner") else TEXT
        schema = list_of("sections", heading, self.max_sections)
        prompt = ctx.prompt(step, task=research.task.text, count=self.max_sections, **values)
        reply = await ctx.ask(prompt, role="planner", schema=schema, read=read_sections, quiet=True)
        return list(reply.value[: self.max_sections])

    async def _perspectives(self, research: Research) -> dict[str, str]:
        if not isinstance(self.perspectives, int):
            return _described(self.perspectives)
        ctx, count = research.ctx, self.perspectives
        outline = bullets(map(str, research.sections))
        prompt = ctx.prompt("perspectives", task=research.task.text, outline=outline, count=count)
        schema = list_of("perspectives", TEXT, count)
        found = (await ctx.ask(prompt, role="planner", schema=schema, read=read_steps, quiet=True)).value
        return {view: view for view in (_BASIC_FACTS, *found[:count])}

    async def _interview(self, research: Research, talk: Interview, perspective: str) -> None:
        ctx, view = research.ctx, {"task": research.task.text, "section": talk.section, "perspective": perspective}
        for turn in range(self.turns if research.tools else 1):
            prompt = ctx.prompt("follow_up" if turn else "ask", interview=str(talk), **view)
            schema = object_schema(question=TEXT, query=TEXT)
            try:
                reply = await ctx.ask(prompt, role="interviewer", schema=schema, read=_read_question, quiet=True)
            except ReplyError as error:  # the other interviews are still worth a report
                ctx.warn(f"An interview ended early. {error}")
                return
            question, query = reply.value
            if not question or any(question == earlier.question for earlier in talk.exchanges):
                return
            talk.exchanges.append(exchange := Exchange(question))
            for words in dict.fromkeys([query or question, question]):  # the question stands in for a poor query
                exchange.sources = exchange.sources or distinct(await retrieve(ctx, research.tools, words))
            if exchange.sources:  # with none the expert would only make something up
                shown = numbered(most_relevant(exchange.sources, question, self.max_sources))
                prompt = ctx.prompt("answer", sources=shown, question=question)
                exchange.answer = (await ctx.ask(prompt, role="expert", quiet=True)).text.strip()

    async def _revise(self, research: Research) -> list[Section]:
        answered = [turn for talk in research.interviews for turn in talk.exchanges if turn.answer]
        if not answered:
            return research.sections
        found = "\n".join(dict.fromkeys(f"Q: {turn.question}\nA: {turn.answer}" for turn in answered))
        return await self._outline(research, "revise", outline=bullets(map(str, research.sections)), interviews=found)

    async def _write(self, research: Research, section: Section) -> None:
        ctx = research.ctx
        sources, questions = research.material(section, self.max_sources)
        values = {"sources": numbered(sources), "questions": bullets(questions or [research.task.text])}
        prompt = ctx.prompt(
            "write" if sources else "write_unsourced", task=research.task.text, section=str(section), **values
        )
        text = (await ctx.ask(prompt, role="writer", quiet=True)).text
        section.text, section.sources = without_heading(text, section.heading), sources

    async def _compile(self, research: Research) -> str:
        """Merge the sections' citations into one list. The lead comes last, written from the finished text."""
        ctx, bibliography = research.ctx, research.bibliography()
        title, body = f"# {' '.join(research.task.text.split())}", research.body(bibliography)
        ctx.draft(research.finish(f"{title}\n\n{body}", bibliography))
        lead = (await ctx.ask(ctx.prompt("lead", report=f"{title}\n\n{body}"), role="writer", quiet=True)).text
        lead = bibliography.check(without_heading(lead, "Summary"), list(bibliography.cited), research.shown)
        return research.finish(f"{title}\n\n{lead}\n\n{body}", bibliography)

    async def _wrap_up(self, research: Research) -> str:
        """With one call left: the sections that are written or, with none, one section on the whole topic."""
        if any(section.text for section in research.sections):
            return await self._compile(research)
        bibliography, research.sections = research.bibliography(), [Section(" ".join(research.task.text.split()))]
        await self._write(research, research.sections[0])
        return research.finish(research.body(bibliography), bibliography)


def read_sections(text: str) -> list[Section]:
    items = listed(text)
    outline = read_outline(text) if items is None else [(item, []) for item in items if isinstance(item, str)]
    if len(outline) == 1 and outline[0][1] and text.lstrip().startswith("# "):  # a title above the sections
        outline = read_outline(text.lstrip().partition("\n")[2])
    headings = {" ".join(heading.lstrip("# ").split()): points for heading, points in outline}
    if not (sections := [Section(heading, points) for heading, points in headings.items() if _is_wanted(heading)]):
        raise Unreadable("it holds no list of section headings")
    return sections


def _is_wanted(heading: str) -> bool:
    """The list of sources is written by code."""
    return bool(heading) and not OWN_LIST.match(heading)


def without_heading(text: str, heading: str) -> str:
    first, _, rest = text.strip().partition("\n")
    return rest.strip() if rest and first.strip("#*: \r").casefold() == heading.casefold() else text.strip()


def _read_question(text: str) -> tuple[str, str]:
    found = fields_of(text, "question", "query")
    if "question" not in found and not text.strip().endswith("?"):
        raise Unreadable('it must be one JSON object with "question" and "query"')
    return as_text(found.get("question", text)).strip(), as_text(found.get("query", "")).strip()


def _described(perspectives: Mapping[str, str] | Sequence[str]) -> dict[str, str]:
    texts = [*perspectives, *perspectives.values()] if isinstance(perspectives, Mapping) else perspectives
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) and text.strip() for text in texts):
        raise ConfigError("perspectives is a list of names or descriptions, a dict of descriptions, or a number.")
    if isinstance(perspectives, Mapping):
        return {name: f"{name}: {text}" for name, text in perspectives.items()} or dict(PERSPECTIVES)
    return {entry: PERSPECTIVES.get(entry, entry) for entry in perspectives} or dict(PERSPECTIVES)
