import asyncio

import pytest

from patternry import Checked, ConfigError, Direct, FanOut, Limits, MemoryStore, ModelError
from patternry.testing import ScriptedModel
from tests.patterns.workflows.helpers import meeting, says, silent, watch


def broken(text):
    raise OSError("disk on fire")


def test_workers_run_together_and_code_merges_in_their_order():
    reply = meeting(3)
    result = FanOut([says(reply(letter)) for letter in "abc"], "+".join, model=silent()).run("Go.")
    assert result.text == "a+b+c"


def test_a_model_merges_and_only_its_text_is_streamed():
    model = ScriptedModel(["Both."])
    _, said = watch(FanOut({"legal": says("It is lawful."), "loud": str.upper}, model=model), "Go.")
    assert "[legal]\nIt is lawful.\n\n[loud]\nGO." in model.prompts[0]
    assert "".join(said["text"]) == "Both."


def test_an_agent_can_merge():
    merger = says("merged")
    assert FanOut([str.upper, str.lower], merger).run("Go").text == "merged"
    assert "GO" in merger.model.prompts[0]


@pytest.mark.parametrize(
    "failing",
    [broken, says(ModelError("key revoked", status=401)), says("x", limits=Limits(model_calls=0))],
    ids=["function", "provider", "limit"],
)
def test_one_failed_worker_does_not_lose_the_others(failing):
    result, said = watch(FanOut({"a": str.upper, "bad": failing, "c": str.lower}, " ".join), "Go")
    assert (result.status, result.text) == ("limit" if getattr(failing, "limits", None) else "needs_human", "GO go")
    assert "'bad' was not finished" in result.reason
    assert result.state["results"][1]["reason"]
    assert "'bad' gave no result" in said["warning"][0]


def test_the_merging_model_hears_of_a_gap_and_not_the_error():
    model = ScriptedModel(["Half."])
    FanOut([str.upper, broken], model=model).run("Go")
    assert "[broken]\n(no result)" in model.prompts[0]
    assert "fire" not in model.prompts[0]


def test_a_worker_that_needs_a_person_is_not_hidden_by_the_merge():
    result = FanOut([str.upper, Checked(str.lower, [lambda text: "No."])], " ".join).run("Go")
    assert (result.status, result.text) == ("needs_human", "GO")


@pytest.mark.parametrize("healthy", [0, 1])
async def test_a_resume_after_an_outage_tries_every_failed_worker_again(healthy):
    """The last worker fails first, so going back to the first one's failure would not be far enough."""
    store, last_has_failed = MemoryStore(), asyncio.Event()

    async def down(request):
        if request.messages[0].text == "a":
            await last_has_failed.wait()
            await asyncio.sleep(0.01)
        last_has_failed.set()
        return ModelError("key revoked", status=401)

    workers = [*[str.upper] * healthy, Direct(instructions="a"), Direct(instructions="b")]
    with pytest.raises(ModelError):
        await FanOut(workers, model=ScriptedModel(down)).arun("Go", store=store, run_id="run")
    result = await FanOut(workers, model=ScriptedModel(lambda request: "ok")).aresume("run", store=store)
    assert [entry["status"] for entry in result.state["results"]] == ["done"] * len(workers)


def test_a_wrong_configuration_in_a_worker_is_not_passed_over():
    with pytest.raises(ConfigError):
        FanOut([str.upper, Direct(model="no-such-provider:x")], " ".join).run("Go")
