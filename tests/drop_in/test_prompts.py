import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_patterns import patterns
from agent_patterns._bridge.prompts import fill
from tests.drop_in.helpers import build

PLACEHOLDERS = {
    "ReActAgent": {"ThoughtStep": "input history available_tools"},
    "ReflectionAgent": {"Generate": "task", "Reflect": "task output", "Refine": "task output reflection"},
    "PlanAndSolveAgent": {
        "PlanStep": "task",
        "ExecuteStep": "task step previous_results",
        "AggregateStep": "task results",
    },
    "ReflexionAgent": {
        "PlanWithMemory": "task trial_count max_trials memory",
        "Execute": "task plan",
        "Evaluate": "task outcome",
        "ReflectOnTrial": "task plan outcome evaluation",
        "GenerateFinal": "task memory outcome",
    },
    "LLMCompilerAgent": {"PlanGraph": "task tools", "Synthesize": "task results"},
    "REWOOAgent": {"WorkerPlan": "task tools", "WorkerIntegrate": "task plan results"},
    "LATSAgent": {
        "Expand": "task current_state path num_expansions",
        "Evaluate": "task path current_state",
        "FinalOutput": "task path iterations",
    },
    "SelfDiscoveryAgent": {
        "DiscoverModules": "task modules max_modules",
        "AdaptModules": "task module_name module_description module_template",
        "PlanReasoning": "task adapted_modules",
        "ExecuteStep": "task step_description previous_results",
        "SynthesizeOutput": "task reasoning_steps",
    },
    "STORMAgent": {
        "GenerateOutline": "topic",
        "GeneratePerspectives": "topic perspectives",
        "GenerateQuestions": "topic section subsections perspective_name perspective_description",
        "SynthesizeSection": "topic section information",
        "CompileReport": "topic sections",
    },
}
STEPS = [(name, step) for name, steps in PLACEHOLDERS.items() for step in steps]


def write(folder, **halves):
    folder.mkdir(parents=True)
    for half, text in halves.items():
        (folder / f"{half}.md").write_bytes(text if isinstance(text, bytes) else text.encode())


def test_there_are_29_steps_and_every_default_is_short():
    defaults = {
        (name, step): halves
        for name in PLACEHOLDERS
        for step, halves in getattr(patterns, name)._default_prompts.items()
    }
    assert (len(STEPS), set(defaults)) == (29, set(STEPS))
    assert max(len(" ".join(halves).split()) for halves in defaults.values()) <= 300


@pytest.mark.parametrize("level", ["overrides", "files"])
@pytest.mark.parametrize(("name", "step"), STEPS)
def test_each_step_can_be_replaced_with_all_its_placeholders(name, step, level, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prompt = {
        "system": f"<{step}> {{as is}}",
        "user": "|".join(f"{{{key}}}" for key in PLACEHOLDERS[name][step].split()),
    }
    if level == "files":
        write(tmp_path / "mine" / name / step, **prompt)
    custom = {"prompt_dir": "mine"} if level == "files" else {"prompt_overrides": {step: prompt}}
    judged_by_model = {"evaluator": None} if name == "ReflexionAgent" else {}
    agent, model = build(name, custom_instructions="Be kind.", **custom, **judged_by_model)
    agent.run("The task")
    _, system, user = next(call for call in model.calls if call[0] == step)
    assert system == f"<{step}> {{as is}}\n\n## Custom Instructions\n\nBe kind."
    assert user.split("|")[0] == "The task"
    assert [bool(value) for value in user.split("|")] == [True] * len(PLACEHOLDERS[name][step].split())
    assert all(system.endswith("Be kind.") for _, system, _ in model.calls)


def test_a_subclass_keeps_its_parents_prompts_and_each_half_falls_back_alone(tmp_path):
    class Mine(patterns.ReflectionAgent):
        pass

    write(tmp_path / "ReflectionAgent" / "Generate", system="<Generate> parent", user="parent {task}")
    write(tmp_path / "Mine" / "Generate", user="child {task}")
    agent, model = build(
        "ReflectionAgent",
        kind=Mine,
        prompt_dir=tmp_path,
        prompt_overrides={"Reflect": {"system": "<Reflect>", "user": ""}},
    )
    assert agent.run("job") == "The answer."
    assert model.calls[0] == ("Generate", "<Generate> parent", "child job")
    assert "A draft." in model.asked("Reflect")[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_at_each_use_however_an_editor_saved_them(encoding, tmp_path):
    agent, model = build("ReflectionAgent", prompt_dir=tmp_path)
    write(tmp_path / "ReflectionAgent" / "Generate", user="\r\nSå:\r\n{task}\r\n".encode(encoding))
    agent.run("job")
    assert model.asked("Generate") == ["Så:\njob"]


def test_a_file_in_another_encoding_is_named(tmp_path):
    write(tmp_path / "ReflectionAgent" / "Generate", user="Så".encode("cp1252"))
    with pytest.raises(ValueError, match=r"user\.md is not UTF-8"):
        build("ReflectionAgent", prompt_dir=tmp_path)[0].run("job")


@pytest.mark.parametrize(
    ("template", "sent"),
    [
        ('{"a": {"b": "{task}"}}', '{"a": {"b": "{x}"}}'),
        ('{{"a": {{"b": {task!r}}}}}', """{"a": {"b": '{x}'}}"""),
        ("{} {", "{} {"),
    ],
)
def test_json_braces_work_single_or_doubled(template, sent):
    agent, model = build("ReflectionAgent", prompt_overrides={"Generate": {"user": template}})
    agent.run("{x}")
    assert model.asked("Generate") == [sent]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["{{", "}}", "{task}", "{task:>5}", "task", " ", '"', ":"])).map("".join))
def test_a_template_for_str_format_means_the_same(template):
    assert fill(template, {"task": "{a}"}) == template.format(task="{a}")


def test_an_unknown_placeholder_is_a_key_error():
    with pytest.raises(KeyError, match="Did you mean 'task'"):
        build("ReflectionAgent", prompt_overrides={"Generate": {"user": "{tsk}"}})[0].run("job")


def test_an_unknown_step_is_a_warning():
    with pytest.warns(UserWarning, match="Did you mean 'Generate'") as caught:
        agent, _ = build("ReflectionAgent", prompt_overrides={"Generates": {"user": "x"}})
    assert agent.run("job") == "The answer."
    assert caught[0].filename.endswith("helpers.py")
