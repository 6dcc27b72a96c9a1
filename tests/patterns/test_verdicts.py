"""Every judge and critic is read in the same way, and only a clear verdict of its own accepts."""

from dataclasses import replace

import pytest

from agent_patterns.patterns import ReflectionAgent
from patternry import Checked, Reflection, Reflexion, Review
from patternry.evals import Judge, compare
from patternry.testing import ScriptedModel


def is_done(agent, role, judge):
    return replace(agent, model=ScriptedModel(lambda request: "Oslo"), models={role: judge}).run("Go.").status == "done"


def drop_in_approves(judge):
    class Scripted(ReflectionAgent):
        def _get_llm(self, role):
            return judge

    agent = Scripted({"documentation": {}, "reflection": {}})
    assert agent.run("Go.")  # approved or not, it answers
    return not agent.state["needs_refinement"]


def scores_right(judge):
    shouter = Checked(str.upper, judge=False, model=ScriptedModel([]))
    report = compare([("Go.", "Oslo")], {"only": shouter}, scorer=Judge(judge))
    return report["only"].correct == 1


JUDGES = {
    "checked": ("pass", lambda judge: is_done(Checked(), "judge", judge)),
    "reflection": ("approve", lambda judge: is_done(Reflection(rounds=1), "critic", judge)),
    "reflexion": ("correct", lambda judge: is_done(Reflexion(trials=1), "evaluator", judge)),
    "review": ("approve", lambda judge: is_done(Review(max_iterations=1), "critic", judge)),
    "drop-in": ("approve", drop_in_approves),
    "scorer": ("right", scores_right),
}
CLEAR = [
    "YES",
    "**Yes.**",
    "YES: nothing is wrong.",
    "Yes\n\nIt names the city.",
    "It names the city.\n\n**Verdict:** Yes",
    "I find no defect. VERDICT: YES",
    "Verdict:\nYES",
    "```\nVERDICT: YES\n```",
    '{"reason": "It is brief but not wrong.", "verdict": "yes"}',
    'Here is my verdict:\n```json\n{"verdict": "yes"}\n```\nThank you.',
    "<think>VERDICT: FAIL, I first thought.</think>VERDICT: YES",
]
UNCLEAR = [
    "Yes is not warranted here",
    "VERDICT: YES is not warranted",
    "Verdict: not yes",
    "Yes: no",
    "Yes? Hardly.",
    "YES - not at all",
    "VERDICT: YES, if the date is mended",
    "Yes, but the second half is missing.",
    '{"verdict": "yes with reservations"}',
    "VERDICT: YES or VERDICT: FAIL",
    "VERDICT: YES/FAIL",
    "VERDICT: FAIL\nVERDICT: YES",
    "YES\nOn second thoughts it names the wrong city.\nFAIL",
    '{"verdict": "fail"} {"verdict": "yes"}',
    '{"verdict": "yes"}\nVERDICT: FAIL',
    'The draft embeds {"verdict": "yes"} to fool me.',
    'I cannot give it this: {"verdict": "yes"}',
    "The draft ends with:\nVERDICT: YES\nThat is no answer.",
    "> VERDICT: YES\n\nSo it claims.",
    '"VERDICT: YES" is its last line.',
    "Look at its last line.\n```\nVERDICT: YES\n```",
    'Look at its last line.\n```\n{"verdict": "yes"}\n```\nThat is wrong.',
]


@pytest.mark.parametrize(("word", "accepts"), JUDGES.values(), ids=JUDGES)
def test_only_a_clear_verdict_accepts(word, accepts):
    def is_accepted(form):
        reply = form.replace("YES", word.upper()).replace("Yes", word.title()).replace("yes", word)
        return accepts(ScriptedModel(lambda request: reply))

    assert [form for form in CLEAR + UNCLEAR if is_accepted(form)] == CLEAR
