"""PDFs and tools' images in the form of each API. Every request is checked against the vendor's SDK."""

import base64
import json

import pytest

from patternry import ConfigError, Direct, Image, Limits, ModelError, ReAct, Task
from patternry.testing import HttpReply
from tests.models.sdks import check_request
from tests.models.vendors import Say, warnings_of
from tests.tools.helpers import pdf

PDF, PNG = pdf("Berth 7"), b"\x89PNG a picture"
PDF_64, PNG_64 = (base64.b64encode(data).decode() for data in (PDF, PNG))
TASK = Task("Where?", files=[("log.pdf", PDF), ("crew.csv", b"name;age\r\nAna;31\r\n")])
TWO_LOOKS = Say(calls=(("first", "look", {}), ("second", "listen", {})))


def look():
    return ["The harbour.", Image.of(PNG)]


def listen():
    return "Gulls."


@pytest.fixture
def vendor(api, serve):
    server = serve(api, [])
    yield server
    for body in server.bodies:
        check_request(api, body)


def turns(body):
    return body.get("messages") or body.get("input") or body["contents"]


def test_a_pdf_goes_whole_and_other_files_as_text(vendor):
    vendor.script = ["At 7"]
    Direct(model=vendor.model(pdf=True)).run(TASK)
    named = {"filename": "log.pdf", "file_data": f"data:application/pdf;base64,{PDF_64}"}
    source = {"type": "base64", "media_type": "application/pdf", "data": PDF_64}
    part = {
        "chat": {"type": "file", "file": named},
        "responses": {"type": "input_file", **named},
        "anthropic": {"type": "document", "source": source, "title": "log.pdf"},
        "gemini": {"inlineData": {"mimeType": "application/pdf", "data": PDF_64}},
    }[vendor.api]
    [turn] = turns(vendor.bodies[0])
    parts = turn.get("content") or turn["parts"]
    assert part in parts
    assert parts[-1]["text"] == '<file name="crew.csv">\nname;age\nAna;31\n</file>\n\nWhere?'


def test_only_a_server_that_merely_speaks_chat_gets_the_text_by_default(vendor):
    vendor.script = ["At 7", "At 7"]
    for settings in ({}, {"pdf": False}):
        Direct(model=vendor.model(**settings)).run(TASK)
    got = [(PDF_64 in body, "Berth 7" in body) for body in map(json.dumps, vendor.bodies)]
    assert got == [(False, True) if vendor.api == "chat" else (True, False), (False, True)]


def test_a_refused_pdf_goes_as_text_for_the_rest_of_the_run(vendor):
    vendor.script = [HttpReply.error(400, "At most 100 pages."), Say(calls=(("a", "listen", {}),)), "At 7"]
    events = list(ReAct([listen], model=vendor.model(pdf=True)).stream(TASK))
    assert events[-1].result.text == "At 7" and events[-1].result.usage.model_calls == 2
    assert ["Berth 7" in json.dumps(body) for body in vendor.bodies] == [False, True, True]
    [warning] = warnings_of(events)
    assert "'log.pdf'" in warning and "100 pages" in warning


def test_a_scan_needs_a_model_that_takes_it(vendor):
    task, vendor.script = Task("Where?", files=[("scan.pdf", pdf(""))]), ["At 7", HttpReply.error(400, "No PDF.")]
    assert Direct(model=vendor.model(pdf=True)).run(task).text == "At 7"
    with pytest.raises(ModelError, match="No PDF"):
        Direct(model=vendor.model(pdf=True)).run(task)
    with pytest.raises(ConfigError, match=r"'scan\.pdf'.*may be a scan"):
        Direct(model=vendor.model(pdf=False)).run(task)


def test_a_limit_reserves_for_the_pictures_of_the_pages(vendor):
    task, vendor.script = Task("Where?", files=[("log.pdf", pdf(*"abcdefghij"))]), ["At 7"]
    ends = [Direct(model=vendor.model(pdf=on)).run(task, limits=Limits(tokens=9000)).status for on in (True, False)]
    assert ends == ["limit", "done"]


def test_a_tools_image_goes_as_an_image_and_parts_no_results(vendor):
    vendor.script = [TWO_LOOKS, "A harbour"]
    ReAct([look, listen], model=vendor.model()).run("Where?")
    sent, url = turns(vendor.bodies[1]), f"data:image/png;base64,{PNG_64}"
    assert json.dumps(sent).count(PNG_64) == 1
    if vendor.api == "anthropic":
        assert sent[-1]["content"][0]["content"][1]["source"]["data"] == PNG_64
    elif vendor.api == "responses":
        assert sent[-2]["output"][0] == {"type": "input_image", "image_url": url, "detail": "auto"}
    elif vendor.api == "gemini":
        assert [[*part] for part in sent[-1]["parts"]] == [["functionResponse"]] * 2 + [["inlineData"], ["text"]]
    else:
        assert [turn["role"] for turn in sent[-3:]] == ["tool", "tool", "user"]
        assert sent[-1]["content"][0] == {"type": "image_url", "image_url": {"url": url}}


def test_a_model_without_sight_is_told_of_a_tools_image_but_never_spared_the_tasks(vendor):
    blind = HttpReply.error(400, "This model takes no images.")
    vendor.script = [TWO_LOOKS, blind, "Gulls", blind]
    agent = ReAct([look, listen], model=vendor.model())
    assert agent.run("Where?").text == "Gulls"
    assert "could not be shown" in (last := json.dumps(vendor.bodies[-1])) and PNG_64 not in last
    with pytest.raises(ModelError, match="no images"):
        agent.run(Task("Where?", [PNG]))
