import pytest

from patternry import CodeChat, ConfigError, Task
from patternry.testing import ScriptedModel
from tests.patterns.teams.helpers import python, says, speakers
from tests.support import program


@pytest.fixture
def chat(tmp_path):
    program("bwrap")

    def run(*replies, **fields):
        with ScriptedModel(replies) as model:
            return CodeChat(tmp_path, model=model, **fields).run("Work it out. Say TERMINATE"), model.prompts

    return run


def test_the_assistant_sees_its_error_and_fixes_it(chat):
    result, prompts = chat(python("print(6 * x)"), python("print(6 * 7)"), "It is 42.\n\nTERMINATE")
    assert (result.status, result.text, result.usage.tool_calls) == ("done", "It is 42.", 2)
    assert "executor: exitcode: 1 (execution failed)\nCode output:\n" in prompts[1]
    assert "NameError" in prompts[1]
    assert speakers(result) == ["assistant", "executor", "assistant", "executor", "assistant"]
    assert result.messages[-1].text == "It is 42."


def test_only_the_assistants_own_last_word_ends_it(chat):
    result, _ = chat("Do not TERMINATE yet", python("print('TERMINATE')"), "TERMINATE is what it printed.", "TERMINATE")
    assert (result.status, result.text) == ("done", "TERMINATE is what it printed.")


def test_a_bare_stop_word_leaves_the_output_as_the_answer(chat):
    assert chat(python("print(42)"), "TERMINATE")[0].text == "42"


@pytest.mark.parametrize("ending", ["```\nTERMINATE", "``` TERMINATE", "```TERMINATE", "\nTERMINATE\n```"])
def test_code_sent_with_the_stop_word_still_runs(chat, ending):
    result, prompts = chat(f"```python\nprint(6 * 7)\n{ending}", "42 TERMINATE")
    assert "(execution succeeded)\nCode output:\n42" in prompts[1]
    assert result.text == "42"


def test_a_last_message_may_quote_its_code_and_output(chat):
    result, _ = chat(python("print(42)"), f"{python('print(42)')}\nprints\n```\n42\n```\nTERMINATE")
    assert (result.usage.tool_calls, result.text.endswith("42\n```")) == (1, True)


def test_the_same_failing_code_is_noticed_and_at_last_ends_the_chat(chat):
    wrong = python("1 / 0")
    result, prompts = chat(wrong, f"Sorry!\n{wrong}", wrong, "I could not do it. TERMINATE", max_repeats=2)
    assert ["already failed" in prompt for prompt in prompts] == [False, False, True, True]
    assert (result.status, result.text) == ("limit", "I could not do it.")
    assert "max_repeats=2" in result.reason


def test_the_same_code_may_succeed_once_its_cause_is_mended(chat):
    read = python("print(open('n').read())")
    result, prompts = chat(read, "```sh\necho 42 > n\n```", read, "TERMINATE")
    assert (result.text, "already failed" in prompts[-1]) == ("42", False)


def test_code_that_the_user_only_quotes_does_not_run(tmp_path):
    quoted = python("open('made', 'w')")
    task = Task(f"What would this do?\n{quoted}", history=[("user", "Write something."), ("assistant", quoted)])
    result = CodeChat(tmp_path, model=ScriptedModel(["It makes a file.", "TERMINATE"])).run(task)
    assert (result.text, result.usage.tool_calls) == ("It makes a file.", 0)


def test_the_turn_limit_ends_with_a_closing_answer(chat):
    result, _ = chat(python("print(41)"), "About 41.", max_turns=1)
    assert (result.status, result.text) == ("limit", "About 41.")


def test_any_agent_can_be_the_assistant(tmp_path):
    result = CodeChat(tmp_path, assistant=says("executor", python("print(42)"), "TERMINATE")).run("Go")
    assert (result.text, speakers(result)) == ("42", ["executor", "runner", "executor"])


@pytest.mark.parametrize("fields", [{"max_turns": 0}, {"assistant": "coder"}, {"memory": 5}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields))):
        CodeChat(**fields)
