"""`STORMAgent`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from agent_patterns._bridge.pattern_agent import PatternAgent
from agent_patterns._bridge.prompts import Overrides
from agent_patterns._bridge.script import Script
from agent_patterns._bridge.tools import Functions, text_tools
from agent_patterns.core.base_agent import LLMConfigs
from agent_patterns.patterns.self_discovery_agent import marked
from patternry import STORM, Agent, ConfigError, Result
from patternry.core.parsing.replies import Unreadable, labelled_parts
from patternry.patterns.common.workers import bullets
from patternry.patterns.planning.sources import distinct, numbered, retrieve
from patternry.patterns.planning.storm import (
    PERSPECTIVES,
    Exchange,
    Interview,
    Research,
    Section,
    read_sections,
    without_heading,
)
from patternry.patterns.reasoning.self_discover import read_selection

DEFAULT_PERSPECTIVES = [{"name": name, "description": description} for name, description in PERSPECTIVES.items()]

PROMPTS = {
    "GenerateOutline": (
        "Outline a report on the topic, in five sections at most. Write each as SECTION: heading, "
        "with any parts below it as SUBSECTION: heading",
        "Topic: {topic}",
    ),
    "GeneratePerspectives": (
        "Choose the perspectives that suit the topic. Write each on a line of its own as PERSPECTIVE: name",
        "Topic: {topic}\n\nPerspectives:\n{perspectives}",
    ),
    "GenerateQuestions": (
        "Write two short questions that this person would ask, as a numbered list. Each is searched for as it stands.",
        "Topic: {topic}\nSection: {section}\nIts parts: {subsections}\n"
        "Who asks: {perspective_name}, {perspective_description}",
    ),
    "SynthesizeSection": (
        "Write the section, with no heading. Use only the sources, and end each sentence with the number of its "
        "source, like this [1]. If there are none, keep to what is well known and cite nothing.",
        "Topic: {topic}\nSection: {section}\n\n{information}",
    ),
    "CompileReport": (
        "Join the sections into one Markdown report, under a title and a short summary. "
        "Keep every citation number as it is, and add no list of sources.",
        "Topic: {topic}\n\n{sections}",
    ),
}

_MOST_QUESTIONS, _MOST_SECTIONS, _MOST_SOURCES = 5, 20, 20
_QUESTION = re.compile(r"^[ \t*]{0,8}+(?:(?:Q(?:uestion)? ?\d{0,3}|\d{1,3})[.):]\**|[-•]|(?<=\*) )[ \t]*+(\S.*)", re.M)


@dataclass(frozen=True, kw_only=True)
class ScriptedSTORM(STORM):
    """The interface has no step for answers or follow-ups, so what is retrieved goes straight to the writer."""

    script: Script
    descriptions: Mapping[str, str]

    pattern = "storm"

    async def _outline(self, research: Research, step: str = "", **values: str) -> list[Section]:
        ctx, topic = research.ctx, research.task.text
        sections = await self.script.value_or(
            [Section("Overview")], ctx, "GenerateOutline", "planner", _read_outline, topic=topic
        )
        ctx.note(sections=sections[: self.max_sections])
        return sections[: self.max_sections]

    async def _perspectives(self, research: Research) -> dict[str, str]:
        known = self.descriptions

        def read(text: str) -> list[str]:
            return read_selection(marked(text, "PERSPECTIVE") or text, list(known))

        values = {"topic": research.task.text, "perspectives": bullets(f"{name}: {known[name]}" for name in known)}
        names = await self.script.value_or(list(known), research.ctx, "GeneratePerspectives", "planner", read, **values)
        return {name: known[name] for name in names}

    async def _interview(self, research: Research, talk: Interview, perspective: str) -> None:
        ctx, points = research.ctx, next(part.points for part in research.sections if part.heading == talk.section)
        values = {
            "topic": research.task.text,
            "section": talk.section,
            "subsections": ", ".join(points) or "(none)",
            "perspective_name": talk.perspective,
            "perspective_description": perspective,
        }
        fallback = [f"{research.task.text}: {talk.section}"]
        questions = await self.script.value_or(
            fallback, ctx, "GenerateQuestions", "interviewer", _read_questions, **values
        )
        talk.exchanges += map(Exchange, questions)

        async def search(exchange: Exchange) -> None:
            exchange.sources = distinct(await retrieve(ctx, research.tools, exchange.question))

        await ctx.gather(*map(search, talk.exchanges))

    async def _write(self, research: Research, section: Section) -> None:
        sources, questions = research.material(section, self.max_sources)
        found = f"Sources:\n{numbered(sources)}" if sources else "There are no sources."
        values = {"topic": research.task.text, "section": section.heading}
        information = f"Cover:\n{bullets([*section.points, *questions])}\n\n{found}"
        text = await self.script.text(research.ctx, "SynthesizeSection", "writer", information=information, **values)
        section.text, section.sources = without_heading(text, section.heading), sources

    async def _compile(self, research: Research) -> str:
        ctx, bibliography = research.ctx, research.bibliography()
        body = research.body(bibliography)
        ctx.draft(research.finish(body, bibliography))
        report = await self.script.text(ctx, "CompileReport", "writer", topic=research.task.text, sections=body)
        return research.finish(bibliography.check(report, list(bibliography.cited)), bibliography)


def _read_outline(text: str) -> list[Section]:
    sections: dict[str, Section] = {}
    section = None
    for label, value, _ in labelled_parts(text, ("SECTION", "SUBSECTION")):
        heading = value.partition("\n")[0].strip(" *\r")
        if heading and label == "SECTION":
            section = sections.setdefault(heading, Section(heading))
        elif heading and section:
            section.points.append(heading)
    return list(sections.values()) or read_sections(text)


def _read_questions(text: str) -> list[str]:
    lines = _QUESTION.findall(text) or [line for line in text.splitlines() if line.rstrip().endswith("?")]
    if not lines:
        raise Unreadable("it holds no numbered questions")
    return list(dict.fromkeys(line.strip(" *\r") for line in lines))[:_MOST_QUESTIONS]


class STORMAgent(PatternAgent):
    """Research a topic from several perspectives and write a cited report. Roles: thinking, documentation."""

    _default_prompts = PROMPTS
    _roles = {"": ["thinking"], "writer": ["documentation"]}

    def __init__(
        self,
        llm_configs: LLMConfigs,
        retrieval_tools: Functions | None = None,
        perspectives: list[dict[str, str]] | None = None,
        prompt_dir: str = "prompts",
        custom_instructions: str | None = None,
        prompt_overrides: Overrides | None = None,
    ) -> None:
        self.retrieval_tools = {} if retrieval_tools is None else retrieval_tools
        self.perspectives = perspectives or [dict(perspective) for perspective in DEFAULT_PERSPECTIVES]
        super().__init__(llm_configs, prompt_dir, custom_instructions, prompt_overrides)

    def _build(self, **shared: Any) -> Agent:
        if not all(isinstance(view, Mapping) and view.get("name") for view in self.perspectives):
            raise ConfigError("A perspective is a dict with a name and a description.")
        return ScriptedSTORM(
            text_tools(self.retrieval_tools),
            max_sections=_MOST_SECTIONS,
            max_sources=_MOST_SOURCES,
            descriptions={view["name"]: view.get("description", "") for view in self.perspectives},
            **shared,
        )

    def _state(self, task: str, result: Result, answer: str | None, error: str | None) -> dict[str, Any]:
        sections, chosen = result.state.get("sections", []), result.state.get("perspectives", {})
        questions, found = [], dict[str, list[dict[str, str]]]()
        for talk in result.state.get("interviews", []):
            for turn in talk["exchanges"]:
                questions.append(
                    {"section": talk["section"], "perspective": talk["perspective"], "question": turn["question"]}
                )
                found.setdefault(talk["section"], []).extend(turn["sources"])
        views = [{"name": name, "description": description} for name, description in chosen.items()]
        written = {section["heading"]: section["text"] for section in sections if section["text"]}
        return {
            **dict.fromkeys(("perspectives", "active_perspectives"), views),
            **dict.fromkeys(("questions", "queries"), questions),
            **dict.fromkeys(("retrieved_info", "search_results"), found),
            **dict.fromkeys(("section_content", "synthesized_sections"), written),
            "topic": task,
            "outline": [{"section": section["heading"], "subsections": section["points"]} for section in sections],
            "final_report": answer,
            "error": error,
        }
