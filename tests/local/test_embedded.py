"""The embedded model, with real weights: the 135M SmolLM2, converted from its safetensors."""

import asyncio
import json
import subprocess
import sys
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from typing import Literal

import pytest

from patternry import ConfigError, Direct, Image, Message, ReAct, Request, Task
from patternry.models import LocalModel
from patternry.models.local import server, weights
from tests.support import local_model, patternry


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATTERNRY_THREADS", "1")  # llama.cpp's threads spin, which crawls on a busy machine
        yield LocalModel(local_model().removeprefix("local:"), temperature=0, max_tokens=48)


def test_converted_weights_still_know_things_and_stream(model):
    with Direct(model=model).stream("What is the capital of France?") as stream:
        pieces = [event.text for event in stream if event.kind == "text"]
    assert "Paris" in stream.result.text
    assert len(pieces) > 1 and "".join(pieces) == stream.result.text
    assert stream.result.usage.input_tokens > 0 and stream.result.usage.usd == 0


def test_decoding_is_constrained_to_the_output_type(model):
    @dataclass
    class Pick:
        code: Literal["zq7", "xk9"]

    assert Direct(model=model, output=Pick).run("Say hello.").output in (Pick("zq7"), Pick("xk9"))


def test_tools_go_in_the_prompt_and_a_reply_begins_with_a_thought(model):
    def stock(part: Literal["chain", "tyre"]) -> int:
        """How many of a part are in stock."""
        return 14

    with ReAct([stock], model=model, max_steps=1).stream("How many chains are in stock?") as stream:
        first = next(event.text for event in stream if event.kind == "model_end")
    assert first.startswith('{"thought": "')


def test_its_port_refuses_whoever_lacks_the_key(model):
    Direct(model=model).run("Hi")
    body = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()
    url = server.running(model.source, model.window, model.slots).url
    assert url.startswith("http://127.0.0.1:")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/chat/completions", body)


def test_an_image_is_refused_and_not_ignored(model):
    with pytest.raises(ConfigError, match="cannot see images"):
        Direct(model=model).run(Task("What is this?", images=[Image(url="data:image/png;base64,AAAA")]))


def test_a_refused_default_is_an_error_unless_an_earlier_one_is_on_disk(model, tmp_path):
    """The small model takes the place of each default, as if it had been fetched."""
    env = {"PATTERNRY_CACHE": str(tmp_path / "cache"), "HF_HOME": str(tmp_path / "hub"), "NO_PROXY": "127.0.0.1"}
    asked = []

    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refusal) as hub, ExitStack() as cleanup:
        threading.Thread(target=hub.serve_forever).start()
        cleanup.callback(hub.shutdown)
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        first = patternry("run", "Hi", cwd=tmp_path, env=env)
        assert first.returncode == 2 and "name a hosted model" in first.stderr
        assert asked == [f"/api/models/{weights.DEFAULT}"]

        (tmp_path / "cache").mkdir()
        for name in (weights.EARLIER_DEFAULTS[-1], weights.DEFAULT):
            (tmp_path / "cache" / f"{name.replace('/', '--')}.path").write_text(str(weights.gguf_path(model.source)))
            later = patternry("run", "What is the capital of France?", "--tokens", "120", cwd=tmp_path, env=env)
            assert f"Using the embedded model, {name}" in later.stderr and later.stdout.strip()
            assert ("would not give" in later.stderr) == (name != weights.DEFAULT)
    assert len(asked) == 2


@pytest.mark.parametrize("repeats", [1, 400], ids=["while writing", "while reading"])
def test_the_process_ends_cleanly_after_a_request_was_given_up(model, repeats):
    program = f"""
from patternry import Direct, Limits
agent = Direct(model={model.name!r})
agent.run("Hi", limits=Limits(tokens=80))
agent.run("Tell a long story. " * {repeats}, limits=Limits(seconds=0.5))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_folder_gives_its_best_gguf(model, tmp_path):
    (tmp_path / "m-q2_k.gguf").write_bytes(b"GGUF but broken")
    (tmp_path / "m-q8_0.gguf").symlink_to(weights.gguf_path(model.source))
    assert "Paris" in Direct(model=LocalModel(tmp_path, temperature=0, max_tokens=16)).run("France's capital is?").text


def test_a_cut_off_file_is_an_error_and_no_crash(model, tmp_path):
    with weights.gguf_path(model.source).open("rb") as whole:
        (tmp_path / "half.gguf").write_bytes(whole.read(3_000_000))
    done = patternry("run", "Hi", "--model", "local:half.gguf", cwd=tmp_path)
    assert done.returncode == 2 and "Is the file whole" in done.stderr


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        ({}, "holds no GGUF file"),
        ({"config.json": '{"architectures": ["Gpt"]}', "tokenizer.json": "{}", "m.safetensors": ""}, "only Llama"),
        ({"config.json": "not JSON", "tokenizer.json": "{}", "m.safetensors": ""}, "Could not convert"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, monkeypatch, files, advice):
    monkeypatch.setenv("PATTERNRY_CACHE", str(tmp_path / "cache"))
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ConfigError, match=advice):
        Direct(model=f"local:{tmp_path}").run("Hi")
    assert not list(tmp_path.glob("cache/*"))


def test_without_the_extra_it_offers_both_ways_on(tmp_path):
    hide = "import sys; sys.modules['xllamacpp'] = None; from patternry.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", hide, "run", "Hi"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "patternry[local]" in done.stderr and "--model" in done.stderr


def test_requests_are_written_at_the_same_time(model):
    speakers = []

    async def story(name):
        async def note(_):
            speakers.append(name)

        await model.complete(Request(messages=[Message(role="user", text=f"Tell a long story about {name}.")]), note)

    async def both():
        await asyncio.gather(story("a fox"), story("a crow"))

    asyncio.run(both())
    assert sum(one != other for one, other in pairwise(speakers)) > 2
