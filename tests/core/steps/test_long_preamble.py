import pytest

from patternry import Dialogue, Direct, ReAct, Task, Tool, Vote
from patternry.patterns import BUILT_IN
from patternry.testing import ScriptedModel, call
from tests.patterns.harness import Case


def text_of(tokens):
    return "word" * tokens


def warnings_of(agent, task="Hi.", **options):
    return [event.text for event in agent.stream(task, **options) if "before the task" in event.text]


def model():
    return ScriptedModel(lambda request: "Hello.")


@pytest.mark.parametrize(("tokens", "count"), [(2900, 0), (3100, 1)])
def test_the_warning_starts_at_about_3000_tokens(tokens, count):
    assert len(warnings_of(Direct(instructions=text_of(tokens), model=model()))) == count


def test_it_names_the_largest_parts_in_order():
    manual = Tool(name="manual", function=str, description=text_of(2000))
    agent = ReAct([manual], instructions=text_of(500), model=model())
    [warning] = warnings_of(agent, Task("Hi.", history=[("user", text_of(1000)), ("assistant", "")]))
    assert warning.index("tool manual (2,0") < warning.index("history (1,000)") < warning.index("instructions (500)")


def test_a_long_task_or_tool_result_is_no_preamble():
    def read() -> str:
        """Read."""
        return text_of(4000)

    assert warnings_of(ReAct([read], model=ScriptedModel([call("read"), "Done."])), text_of(5000)) == []


def test_a_teams_own_transcript_is_no_preamble():
    assert warnings_of(Dialogue(rounds=3, model=ScriptedModel(lambda request: text_of(2000)))) == []


def test_text_that_a_prompt_puts_before_the_task_counts():
    [warning] = warnings_of(Vote(prompts={"sample": text_of(3500) + " {task}"}, model=model()))
    assert "prompt (3,500)" in warning


@pytest.mark.parametrize("pattern", BUILT_IN)
def test_every_pattern_that_calls_a_model_warns(pattern):
    case = Case(pattern)
    assert warnings_of(case.agent(), case.task, approve=case.approve) == []
    agent = case.agent()
    long = Task(case.task, history=[("user", text_of(3100)), ("assistant", "Noted.")])
    assert bool(warnings_of(agent, long, approve=case.approve)) == bool(agent.model.requests)
