"""Images that tools return."""

import base64
import sys

import pytest

from patternry import CodeAct, Hook, Image, MemoryStore, ReAct, tool
from patternry.testing import ScriptedModel, call
from patternry.tools import files, mcp
from tests.patterns.callers import CALLERS, caller
from tests.tools.helpers import told

PNG = b"\x89PNG a picture"
PICTURE = Image.of(PNG)
CAMERA = """
from mcp.server.mcpserver import Image, MCPServer

server = MCPServer("camera")

@server.tool()
def shoot():
    return ["The harbour.", Image(data=b"\\x89PNG a picture", format="png"), Image(data=b"II*\\0", format="tiff")]

server.run()
"""


def shoot():
    return PICTURE


@pytest.mark.parametrize("value", [PICTURE, ["A", PICTURE], {"shot": PICTURE}, ["a" * 99, PICTURE, "b" * 99]])
def test_an_image_is_no_wall_of_text(value):
    [said] = told([tool(lambda: value, name="shoot", max_output=60)], call("shoot"))
    assert said.images == (PICTURE,) and base64.b64encode(PNG).decode() not in said.text


@pytest.mark.parametrize("pattern", CALLERS)
def test_it_reaches_the_model_however_a_pattern_reports_results(pattern):
    agent = caller(pattern, [tool(shoot, read_only=True)], [[call("shoot")]])
    assert agent.run("Look").status == "done"
    models = [model for model in (agent.model, *agent.models.values()) if model]
    assert max(sum(len(m.images) for m in request.messages) for model in models for request in model.requests) == 1


def test_code_gets_a_mark_that_it_can_print():
    model = ScriptedModel(["```python\nprint(shoot())\n```", "Done."])
    CodeAct([shoot, files["read_file"]], model=model).run("Look")
    assert model.requests[-1].messages[-1].images == (PICTURE,) and "int = 0) -> str\n" in model.prompts[0]


def test_it_outlasts_a_wait_for_a_person_in_a_protocol_of_text():
    store, tools = MemoryStore(), [shoot, tool(lambda: "Sent.", name="send", approval=True)]
    script = [{"tool": "shoot", "arguments": {}}, {"tool": "send", "arguments": {}}]
    waiting = ReAct(tools, model=ScriptedModel(script), protocol="json").run("Look", store=store)
    agent = ReAct(tools, model=ScriptedModel([{"answer": "Done."}]), protocol="json")
    agent.resume(waiting.run_id, store=store, decisions={waiting.pending[0].id: True})
    assert [m.images for m in agent.model.requests[0].messages if m.images] == [(PICTURE,)]


def test_a_hook_that_replaces_the_result_takes_its_image_out():
    class Withhold(Hook):
        def after_tool(self, call, text, run):
            return "Withheld."

    [said] = told([shoot], call("shoot"), hooks=[Withhold()])
    assert (said.text, said.images) == ("Withheld.", ())


def test_a_model_that_cannot_see_is_told():
    model = ScriptedModel([call("shoot"), "Done."])
    model.sees_images = False
    ReAct([shoot], model=model).run("Look")
    said = model.requests[-1].messages[-1]
    assert not said.images and "could not be shown" in said.text


def test_an_mcp_servers_image_comes_as_one_and_a_tiff_is_named():
    [said] = told([mcp(command=sys.executable, args=["-c", CAMERA])], call("shoot"))
    assert said.images == (PICTURE,) and said.text.startswith("The harbour.\n[Content of type image/tiff, not shown]")
