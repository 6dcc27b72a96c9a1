"""Whatever a server sends, the outcome is a reply or a `ModelError`, soon."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from patternry import Direct, ModelError, ReAct
from patternry.models.events import EventReader
from patternry.models.http import transport
from patternry.testing import HttpReply
from tests.models.vendors import HELLO, Say, body, events, ignore

QUICK = settings(derandomize=True, max_examples=70, deadline=None, database=None, suppress_health_check=HealthCheck)
SAY = Say("Some text", [("c1", "look", {"at": "sea"})], thinks=True)
ODD = st.sampled_from([None, True, -1, 1e300, 2**70, "", "text", [], [None], [[]], {}, {"type": 1}, [{"type": "text"}]])


def places(value):
    """Each (holder, key) in nested data."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


def damaged(value, data):
    value = json.loads(json.dumps(value))
    for _ in range(data.draw(st.integers(1, 2))):
        holder, key = (found := places(value))[data.draw(st.integers(0, len(found) - 1))]
        holder[key] = json.loads(json.dumps(data.draw(ODD)))
    return value


@pytest.mark.parametrize("streamed", [False, True])
def test_a_reply_with_any_field_wrong_ends_in_a_result_or_a_model_error(serve, api, streamed):
    vendor = serve(api, [])
    agent = ReAct(["calculator"], model=vendor.model(retries=0))

    @QUICK
    @given(st.data())
    def check(data):
        reply = damaged(events(api, SAY) if streamed else body(api, SAY), data)
        vendor.script = [HttpReply.events(reply) if streamed else HttpReply(reply), "Done"]
        try:
            result = agent.run("Hello")
        except ModelError as error:
            result = error.result
        assert result.status in ("done", "failed")
        assert 0 <= result.usage.tokens < 1e14

    check()


def test_an_error_with_any_field_wrong_is_still_one_line(serve):
    details = [{"retryDelay": "0s", "violations": [{"quotaId": "x"}], "error_code": "y"}]
    error = {
        "error": {"message": "No", "code": "c", "type": "t", "param": "p", "details": details, "metadata": {"raw": "r"}}
    }
    vendor = serve("chat", [])

    @QUICK
    @given(st.data(), st.sampled_from([200, 400, 429, 500]))
    def check(data, status):
        vendor.script = [HttpReply(damaged(error, data), status)]
        with pytest.raises(ModelError) as caught:
            Direct(model=vendor.model(retries=0)).run("Hello")
        assert str(caught.value).isprintable()

    check()


@QUICK
@given(
    st.lists(st.sampled_from([b"data:", b" ", b"x", b"\n", b"\r", b"\r\n", b":", b"event: e", b"\xc3", b"\xa9"])),
    st.data(),
)
def test_events_do_not_depend_on_where_a_stream_is_cut(parts, data):
    stream, whole, pieces = b"".join(parts), EventReader(), EventReader()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=8)))
    chunks = [stream[start:end] for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True)]
    assert [e for chunk in chunks for e in pieces.feed(chunk)] + pieces.end() == whole.feed(stream) + whole.end()


def test_one_endless_line_in_tiny_chunks_does_not_hang():
    reader = EventReader()
    for chunk in [b"data: ", *[b"x" * 100] * 200_000]:
        assert reader.feed(chunk) == []
    assert len(reader.end()[0]) == 20_000_000


async def test_a_reply_past_the_size_limit_is_refused_for_good(serve, monkeypatch):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**20)
    endless = iter(lambda: b": keep-alive\n" * 5000, None)
    vendor = serve("chat", [HttpReply(endless, headers={"content-type": "text/event-stream"})])
    with pytest.raises(ModelError, match="over 1 MB") as caught:
        await vendor.model().complete(HELLO, ignore)
    assert not caught.value.retryable


@pytest.mark.parametrize("depth", [150, 900, 100_000])
@pytest.mark.parametrize("where", ["sea", "c2lnbmVkIHRob3VnaHRz"], ids=["arguments", "reasoning"])
def test_deep_nesting_is_refused_and_the_run_goes_on(serve, api, depth, where):
    reply = json.dumps(body(api, SAY)).replace(f'\\"{where}\\"', f'"{where}"')
    vendor = serve(api, [HttpReply(reply.replace(f'"{where}"', "[" * depth + "]" * depth)), "Done"])
    assert ReAct(["calculator"], model=vendor.model()).run("Hello").text == "Done"
    assert "[" * 150 not in json.dumps(vendor.bodies[-1])
