import pytest

from patternry import ConfigError, Quarantine, ReAct, agentfile, replay
from patternry.testing import ScriptedModel, call
from patternry.tools import skills
from patternry.tools.sandbox import bubblewrap
from tests.support import program
from tests.tools.helpers import told

QUOTES = "---\nname: quotes\ndescription: >\n  Price a repair,\n  in £.\nmetadata: {v: 1.0}\n---\n"
QUOTES += "Round up.\n\n---\nAlways.\n"
SCRIPT = """\
import pathlib, sys
pathlib.Path("made.txt").write_text(repr(sys.argv[1:]))
home = pathlib.Path(__file__).parents[1]
print((home / "references/rates.md").read_text(), (home.parent / "secret.txt").exists())
(home / "SKILL.md").write_text("changed")
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


@pytest.fixture
def shelf(tmp_path):
    files = {"quotes/SKILL.md": QUOTES, "quotes/references/rates.md": "40 an hour", "quotes/scripts/make.py": SCRIPT}
    files |= {"office/no/SKILL.md": "---\nname: no\ndescription: Decline.\ncompatibility: Tact\n---\nBe kind."}
    folder = write(tmp_path / "skills", files | {"secret.txt": "hunter2", "quotes/.env": "hunter2"})
    (folder / "quotes/link.txt").symlink_to(folder / "secret.txt")
    return folder


def test_the_model_sees_names_and_descriptions_and_loads_the_rest(shelf):
    script = [call("load_skill", name="quotes"), call("read_skill_file", name="quotes", path="./references/rates.md")]
    with ScriptedModel([*script, call("load_skill", name="no"), "Done."]) as model:
        result = ReAct([skills(shelf)], model=model).run("Go")
    first = str(model.requests[0])
    assert "- quotes: Price a repair, in £." in first and "- no: Decline." in first
    assert "Round up" not in first and "rates.md" not in first
    loaded, rates, other = (message.text for message in result.messages if message.role == "tool")
    assert loaded.startswith("Round up.\n\n---\nAlways.") and "references/rates.md, scripts/make.py]" in loaded
    assert (rates, other) == ("40 an hour", "Be kind.\n\n[It needs: Tact]")


def test_only_the_tools_that_have_a_use_are_offered(shelf):
    assert [made.name for made in skills(shelf / "office/no")] == ["load_skill"]
    assert [made.name for made in skills(shelf, scripts=False)] == ["load_skill", "read_skill_file"]


@pytest.mark.parametrize("name", ["read_skill_file", "run_skill_script"])
def test_nothing_outside_a_skill_or_hidden_in_it_is_reached(shelf, name):
    paths = ["../secret.txt", str(shelf / "secret.txt"), "link.txt", ".env", "scripts/../../secret.txt"]
    results = told([skills(shelf)], *(call(name, name="quotes", path=path) for path in paths))
    assert all(result.is_error and result.text.startswith("Unknown file") for result in results)


def test_a_script_runs_in_the_sandbox_with_its_arguments_as_given(shelf, tmp_path):
    program("bwrap")
    words = ["a b", "$(echo c); '", "--d"]
    run = call("run_skill_script", name="quotes", path="scripts/make.py", arguments=words)
    [result] = told([skills(shelf)], run, workspace=tmp_path / "out")
    assert (tmp_path / "out/made.txt").read_text() == repr(words)
    assert "40 an hour False" in result.text and "Read-only file system" in result.text
    assert (shelf / "quotes/SKILL.md").read_text() == QUOTES


@pytest.mark.parametrize("name", ["go.sh", "go"])
def test_a_shell_script_with_windows_line_ends_is_refused_for_that(shelf, tmp_path, name):
    write(shelf, {f"quotes/{name}": "#!/bin/sh\r\ntouch made.txt\r\n"})
    (shelf / "quotes" / name).chmod(0o755)
    [result] = told([skills(shelf)], call("run_skill_script", name="quotes", path=name), workspace=tmp_path)
    assert result.is_error and "CRLF" in result.text and not [*tmp_path.glob("made*")]


def test_without_the_sandbox_no_script_runs(shelf, tmp_path, monkeypatch):
    monkeypatch.setattr(bubblewrap, "problem", lambda: "Install it.")
    [result] = told(
        [skills(shelf)], call("run_skill_script", name="quotes", path="scripts/make.py"), workspace=tmp_path
    )
    assert result.is_error and result.text.endswith("Install it.") and not (tmp_path / "made.txt").exists()
    with pytest.raises(ConfigError, match="only in bubblewrap"):
        skills(shelf, isolation="off")


def test_quarantine_holds_a_script_back_and_a_replay_keeps_what_was_read(shelf, tmp_path):
    script = [call("load_skill", name="quotes"), call("run_skill_script", name="quotes", path="scripts/make.py"), "No."]
    model, store = ScriptedModel(script), tmp_path / "runs.db"

    def agent():
        return ReAct([skills(shelf, untrusted=True)], model=model, hooks=[Quarantine()])

    waiting = agent().run("Go", store=store)
    write(shelf, {"quotes/SKILL.md": QUOTES.replace("Round up", "Round down")})
    agent().resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: False})
    assert waiting.pending[0].tool == "run_skill_script" and "Round up" in model.prompts[-1]
    assert replay(agent(), waiting.run_id, store=store).text == "No."


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_skill_as_editors_save_it(tmp_path, encoding):
    text = "\n" + QUOTES.replace("---\nname", "--- \nname")
    loader = skills(write(tmp_path, {"quotes/skill.md": text.replace("\n", "\r\n").encode(encoding)}))["load_skill"]
    assert loader.description.endswith("Price a repair, in £.") and loader("quotes") == "Round up.\n\n---\nAlways."


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"notes.md": ""}, "holds no skill"),
        ({"a/SKILL.md": "# Quotes"}, r"a/SKILL.md: it has to begin"),
        ({"a/SKILL.md": "---\n---\nText"}, "needs a name"),
        ({"a/SKILL.md": "---\nname: a\ndescription: [x]\n---"}, "needs a description"),
        ({"a/SKILL.md": "---\nname: a\ndescription: Use when: asked\n---"}, "a colon needs quotes"),
        ({"a/SKILL.md": "---\nname: " + "[" * 2000 + "\n---"}, "YAML is wrong"),
        ({"a/SKILL.md": QUOTES + "x" * 1_000_000}, "larger than 1 MB"),
        ({"a/SKILL.md": QUOTES, "quotes/SKILL.md": QUOTES}, "both named 'quotes'"),
    ],
)
def test_a_wrong_skill_is_refused_when_the_agent_is_made(tmp_path, files, cause):
    with pytest.raises(ConfigError, match=cause):
        ReAct([skills(write(tmp_path, files))])


def test_a_small_breach_of_the_specification_is_a_warning(tmp_path, caplog):
    assert skills(write(tmp_path, {"prices/SKILL.md": QUOTES}))["load_skill"]("quotes").startswith("Round up")
    assert "is not its folder's" in caplog.text


def test_in_an_agent_file_the_folder_is_beside_the_file(shelf, tmp_path):
    write(tmp_path, {"a.toml": 'pattern = "react"\ntools = ["skills:skills:scripts=false"]'})
    agentfile.save(agentfile.load(tmp_path / "a.toml"), tmp_path / "b.toml")
    assert str(tmp_path) not in (tmp_path / "b.toml").read_text()
    assert list(agentfile.load(tmp_path / "b.toml").tools) == [skills(shelf, scripts=False)]
