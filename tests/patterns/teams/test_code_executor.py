import pytest

from patternry import CodeExecutor, ConfigError, Limits, Message, Task
from patternry.tools import Sandbox
from tests.patterns.teams.helpers import python
from tests.support import program

OK = "exitcode: 0 (execution succeeded)\nCode output:\n"


@pytest.fixture
def run(tmp_path):
    program("bwrap")
    return lambda text, **options: CodeExecutor(tmp_path / "work").run(text, **options).text


@pytest.mark.parametrize(
    "message",
    [
        "``` python \r\nprint(1)\r\n```\r\nThen this prose, and:\r\n```sh\r\necho 2\r\n```\r\n",
        "```Python\rprint(1)\r```\rprose\r```BASH\recho 2\r```",
        "1. First:\n   ```py\n   if True:\n       print(1)\n   ```\n2. Then:\n   ```shell\n   echo 2\n   ```",
        "Try this: ```python\nprint(1)```\nUse ```inline``` marks freely.\n~~~python3\nprint(2)\n~~~",
        '```python title="a.py"\nprint(1)\n``` and then\n```sh\necho 2\n````',
        '````python\ntext = """\n```\n"""\nprint(1)\n````\n```python\n# fences look like ```\nprint(2)\n```',
        "```\nprint(1)\n```\nprose\n```\nprint(2)\n```",
    ],
)
def test_every_block_runs_and_the_prose_between_them_does_not(run, message):
    assert run(message) == f"{OK}1\n2"


def test_blocks_that_are_not_code_are_named_and_left_alone(run):
    report = run(f"{python('print(1)')}\nIt prints:\n```\nthe number one\n```\n```json\n{{}}\n```")
    assert report.startswith(f"{OK}1\n")
    assert "Block 2 did not run" in report
    assert "Block 3 did not run" in report


@pytest.mark.parametrize("message", ["print(1)", "```js\nconsole.log(1)\n```", "```python\n\n```"])
def test_it_says_when_nothing_ran(run, message):
    assert "nothing ran" in run(message)


def test_a_message_that_was_cut_off_does_not_run(run, tmp_path):
    assert "never closed" in run(python("open('a', 'w')") + "\n```sh\nrm -r bui")
    assert not (tmp_path / "work" / "a").exists()


def test_a_failure_gives_its_exit_code_and_stops_the_later_blocks(run):
    report = run(f"```sh\necho bad >&2; exit 3\n```\n{python('print(1)')}")
    assert report == "exitcode: 3 (execution failed)\nCode output:\nbad"


def test_a_program_cannot_print_its_own_exit_code(run):
    assert run(python("print('Exit code 7')")) == f"{OK}Exit code 7"


def test_named_blocks_are_saved_for_later_ones(run, tmp_path):
    blocks = [
        "```csv\n# filename: data/n.csv\n21\n```",
        python("# filename: lib.py\ndef twice(n):\n    return 2 * n"),
        python("from lib import twice\nprint(twice(int(open('data/n.csv').read())))"),
    ]
    assert run("\n".join(blocks)).endswith("\n42")
    assert (tmp_path / "work" / "lib.py").read_text().startswith("# filename: lib.py\ndef twice")


def test_a_file_name_cannot_leave_the_workspace(run, tmp_path):
    for name in ("../out.py", tmp_path / "out.py"):
        report = run(python(f"# filename: {name}\nprint('ran')"))
        assert report.startswith("exitcode: 1 (execution failed)")
        assert "outside the workspace" in report
    assert not (tmp_path / "out.py").exists()


def test_a_read_only_sandbox_runs_a_named_block_and_saves_nothing(tmp_path):
    report = CodeExecutor(tmp_path, Sandbox(read_only=True)).run(python("# filename: a.py\nprint(1)")).text
    assert report == f"{OK}1\n\na.py was not saved: the workspace is read-only."
    assert list(tmp_path.iterdir()) == []


def test_it_runs_the_latest_code_that_it_has_not_answered(run):
    def turn(name, text):
        return Message(role="assistant", name=name, text=text)

    history = [turn("ann", python("print(1)")), turn("ann", python("print(2)")), turn("bob", "Run it.")]
    assert run(Task("Go", history=history)) == f"{OK}2"
    assert "nothing ran" in run(Task("Go", history=[*history, turn("code-executor", f"{OK}2")]))


def test_limits_apply_to_code(run):
    assert run(python("print('ran')"), limits=Limits(per_tool={"run_python": 0})).startswith("exitcode: 1")
    assert "at most 20" in run("\n".join([python("1")] * 21))


def test_a_long_program_runs_and_a_huge_one_is_refused(run):
    assert run(python(f"print(len('{'x' * 900_000}'))")) == f"{OK}900000"
    assert "1000000 characters" in run(python("x" * 1_000_001))


def test_code_outside_a_sandbox_waits_for_a_person(tmp_path):
    executor = CodeExecutor(tmp_path, Sandbox(isolation="off"))
    waiting = executor.run(python("print(6 * 7)"))
    assert (waiting.status, waiting.pending[0].arguments) == ("waiting", {"code": "print(6 * 7)"})
    assert executor.resume(waiting.run_id, decisions={waiting.pending[0].id: True}).text == f"{OK}42"


def test_monty_runs_python_and_refuses_shell(tmp_path):
    report = CodeExecutor(tmp_path, Sandbox(isolation="monty")).run(python("print(1)") + "\n```sh\nls\n```").text
    assert report.startswith("exitcode: 1 (execution failed)\nCode output:\n1\nThis sandbox runs only Python")


@pytest.mark.parametrize("fields", [{"workspace": 3}, {"sandbox": "bubblewrap"}])
def test_wrong_settings_are_refused(fields):
    with pytest.raises(ConfigError, match=next(iter(fields))):
        CodeExecutor(**fields)
