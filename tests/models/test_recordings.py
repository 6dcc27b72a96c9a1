"""Every recorded reply of a real API is read as that vendor's SDK reads it."""

import json
import random
from itertools import pairwise

import pytest

from patternry import ModelError
from patternry.models.events import EventReader
from patternry.testing import HttpReply
from tests.models import sdks
from tests.models.vendors import HELLO, ignore
from tests.support import shared_data

COUNTS = {"chat": 169, "responses": 107, "anthropic": 124, "gemini": 78}


def recordings(api):
    return [json.loads(line) for line in shared_data(f"wire/{api}.jsonl").read_text().split("\n") if line]


def is_stream(recording):
    return "event-stream" in recording["headers"]["content-type"]


def cut(data, seed):
    generator = random.Random(seed)
    places = generator.sample(range(1, len(data)), min(len(data) - 1, generator.choice([3, 60, 400])))
    return [data[start:end] for start, end in pairwise([0, *sorted(places), len(data)])]


async def ours(model, stream):
    pieces = []

    async def collect(piece):
        pieces.append(piece)

    try:
        reply = await model.complete(HELLO, collect if stream else None)
    except ModelError:
        return "error"
    if stream and (pieces or "commentary" not in repr(reply.message.opaque)):  # which is never streamed
        assert "".join(pieces) == reply.message.text
    names = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
    calls = [(call.id, call.name, call.arguments) for call in reply.calls]
    return reply.message.text, calls, tuple(getattr(reply.usage, name, 0) for name in names)


def theirs(read, stream):
    try:
        return read(stream)
    except sdks.ERRORS:
        return "error"


async def test_text_calls_and_usage_match_the_sdk_however_a_stream_is_cut(api, serve):
    vendor = serve(api, [])
    model, read = vendor.model(), sdks.reader(api, vendor.origin)
    differences, compared = [], 0
    for recording in recordings(api):
        stream, data = is_stream(recording), recording["body"].encode()
        headers = {"content-type": recording["headers"]["content-type"]}
        bodies = [data, data, *(iter(cut(data, seed)) for seed in range(5 if stream else 0))]
        vendor.script = [HttpReply(body, recording["status"], headers) for body in bodies]
        expected = theirs(read, stream)
        while vendor.script:
            if (got := await ours(model, stream)) != expected:
                differences.append((recording["source"], got, expected))
        compared += 1
    assert differences == []
    assert compared == COUNTS[api]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
def test_events_are_the_same_when_fed_byte_by_byte(api, ending):
    for recording in sorted(filter(is_stream, recordings(api)), key=lambda entry: len(entry["body"]))[:4]:
        lines = recording["body"].encode().replace(b"\r\n", b"\n").split(b"\n")
        data, reader = ending.join(lines), EventReader()
        events = [event for place in range(len(data)) for event in reader.feed(data[place : place + 1])]
        assert events + reader.end() == [line[5:].removeprefix(b" ") for line in lines if line.startswith(b"data:")]


async def test_recorded_reasoning_goes_back_unchanged(api, serve):
    def signed(value):
        """Every string that a provider checks when it comes back."""
        if isinstance(value, list):
            return [text for item in value for text in signed(item)]
        if not isinstance(value, dict):
            return []
        names = ("signature", "encrypted_content", "thoughtSignature")
        own = [value[name] for name in names if value.get(name)]
        return own + signed(list(value.values()))

    vendor = serve(api, [])
    model, checked = vendor.model(), 0
    for recording in recordings(api):
        if recording["status"] == 200 and not is_stream(recording) and (due := signed(json.loads(recording["body"]))):
            vendor.script = [HttpReply(recording["body"]), "Fine"]
            reply = await model.complete(HELLO)
            await model.complete(type(HELLO)(messages=[*HELLO.messages, reply.message, *HELLO.messages]), ignore)
            assert signed(vendor.bodies[-1]) == due, recording["source"]
            checked += 1
    assert checked >= 2
