"""Every request here goes to a server that the test started. Other addresses meet only the rule, as a function."""

import dataclasses
import gzip
import itertools
import json
import socket
import subprocess
import sys
import threading

import pytest

from patternry import ConfigError, Price, ToolError
from patternry.agentfile.source import AgentSource
from patternry.testing import ScriptedModel, call
from patternry.tools import web
from patternry.tools.addresses import is_allowed, is_public
from tests.support import ROOT
from tests.tools.helpers import pdf, told

PRIVATE = """127.0.0.1 127.8.9.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.0.1 100.64.0.1 192.0.0.8 198.18.0.1
224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fc00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1
2002:a00:1::"""
HITS = [{"title": "Otters &amp; <b>you</b>", "url": "https://a.example/", "content": "They\n float."}]
FOUND = "Otters & you\nhttps://a.example/\nThey float."


@pytest.fixture
def fetch(site):
    return web(allow=site.place).fetch


@pytest.mark.parametrize("address", PRIVATE.split())
def test_the_rule_refuses_what_is_not_public(address):
    assert not is_public(address)


def test_the_rule_passes_public_and_excepted_addresses():
    assert all(map(is_public, ["93.184.216.34", "172.32.0.1", "2606:2800:220:1::1", "::ffff:93.184.216.34"]))
    for exception in ("wiki", "WIKI:80", "10.1.0.0/16", "10.1.2.3"):
        assert is_allowed("wiki", 80, "10.1.2.3", [exception])
    assert not is_allowed("wiki", 80, "10.1.2.3", ["wiki:81", "wiki2", "10.2.0.0/16"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.1"])
def test_loopback_is_refused_however_it_is_written(site, host):
    [said] = told(["web"], call("fetch", url=f"http://{host}:{site.server_port}/"))
    assert said.is_error and "private address" in said.text
    assert not site.requests


async def test_each_redirect_is_checked(site, other_site, fetch):
    start = site.serve("/", status=302, Location=other_site.serve("/", "Inner page", "text/plain"))
    with pytest.raises(ToolError, match="private address"):
        await fetch(start)
    assert not other_site.requests
    assert await web(allow_private=True).fetch(start) == "Inner page"


async def test_the_address_that_was_checked_is_the_one_reached(other_site, monkeypatch):
    other_site.serve("/", "Pinned", "text/plain")
    # The client's own look-up of this name would give 127.0.0.1.
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, port, **__: [(0, 0, 0, "", ("127.0.0.2", port))])
    url = f"http://localhost:{other_site.server_port}/"
    assert await web(allow="127.0.0.2").fetch(url) == "Pinned"
    with pytest.raises(ToolError, match="private address"):
        await web(allow="127.0.0.1").fetch(url)


async def test_a_page_comes_back_as_its_article(site, fetch):
    article = "".join(f"<p>Paragraph {n} tells how sea otters wrap themselves in kelp to sleep.</p>" for n in range(9))
    page = f"<html><body><nav><a href='/'>Menu</a></nav><article>{article}</article><script>track()</script></html>"
    text = await fetch(site.serve("/", page))
    assert "Paragraph 8 tells" in text and "Menu" not in text and "track" not in text


@pytest.mark.parametrize(
    ("body", "kind", "expected"),
    [
        ("<p>Café €5</p>".encode("cp1252"), "text/html; charset=utf-8", "Café €5"),
        ("<meta charset=shift_jis><p>日本語</p>".encode("shift_jis"), "text/html", "日本語"),
        (b'{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
        (pdf("Hello"), "application/octet-stream", "Hello"),
        (b"", "text/html", "(The page has no text. It may need JavaScript.)"),
    ],
)
async def test_kinds_of_page(site, fetch, body, kind, expected):
    assert await fetch(site.serve("/", body, kind)) == expected


async def test_failures_say_why(site, fetch):
    failures = {
        f"{site.url}/missing": "status 404",
        site.serve("/loop", status=302, Location="/loop"): "redirects more than",
        site.serve("/scheme", status=302, Location=f"ftp://{site.place}/"): "Only http and https",
        site.serve("/photo", b"\x89PNG", "image/png"): "image/png",
        "http://": "not a web address",
    }
    for url, reason in failures.items():
        with pytest.raises(ToolError, match=reason):
            await fetch(url)


async def test_size_is_capped_after_decompression_too(site):
    endless = site.serve("/endless", itertools.repeat(b"word " * 10_000), "text/plain")
    packed = site.serve("/packed", gzip.compress(b"word " * 4_000_000), "text/plain", Content_Encoding="gzip")
    for url in (endless, packed):
        text = await web(allow=site.place, max_mb=1).fetch(url)
        assert text.startswith("[Only the first 1 MB") and "Page 1 of 84" in text


async def test_time_is_capped(site):
    over = threading.Event()
    url = site.serve("/", iter(lambda: over.wait(0.05) or b".", True), "text/plain")
    with pytest.raises(ToolError, match=r"more than 0\.5 seconds"):
        await web(allow=site.place, seconds=0.5).fetch(url)
    over.set()


async def test_searxng_is_used_once_configured(site, monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", site.url)
    site.serve("/search", json.dumps({"results": HITS * 2}))
    assert await web.search("a&b") == FOUND
    assert site.requests[0].path == "/search?q=a%26b&format=json"
    site.serve("/search", "<html>")
    with pytest.raises(ToolError, match="not what searxng sends"):
        await web.search("a")
    site.serve("/search", status=403)
    with pytest.raises(ConfigError, match=r"search\.formats"):
        await web.search("a")


@pytest.mark.parametrize(
    ("engine", "answer", "header"),
    [("brave", {"web": {"results": HITS}}, "X-Subscription-Token"), ("tavily", {"results": HITS}, "Authorization")],
)
async def test_keyed_engines(site, monkeypatch, engine, answer, header):
    search = web(engine, search_url=site.serve("/", json.dumps(answer))).search
    with pytest.raises(ConfigError, match=f"{engine.upper()}_API_KEY"):
        await search("otters")
    monkeypatch.setenv(f"{engine.upper()}_API_KEY", "key-1")
    assert await search("otters") == FOUND
    assert site.requests[0].headers[header].endswith("key-1")


async def test_ddgs_is_the_default(monkeypatch):
    class Engines:
        def __init__(self, proxy):
            pass

        def text(self, query, max_results):
            return [{"title": query, "href": "https://a.example/", "body": f"At most {max_results}."}]

    monkeypatch.setattr("ddgs.DDGS", Engines)
    assert await web.search("otters") == "otters\nhttps://a.example/\nAt most 5."


def researcher(model):
    agent = AgentSource(file=f"{ROOT}/examples/web_researcher/researcher.py:agent").build()
    return dataclasses.replace(agent, model=model)


def test_the_example_researcher_keeps_to_its_limits(site, monkeypatch):
    monkeypatch.setenv("SEARXNG_URL", site.url)
    site.serve("/search", json.dumps({"results": HITS}))
    numbers = itertools.count()

    def tireless(request):
        n = next(numbers)
        fetches = [call("fetch", url=f"{site.url}/{n}/{page}") for page in "ab"]
        return "Otters float." if n >= 8 else [call("search", query=f"otters {n}"), *fetches]

    result = researcher(ScriptedModel(tireless, price=Price(input=1, output=1))).run("Do otters float?")
    assert (result.status, result.text) == ("limit", "Otters float.")
    assert (len(site.requests), result.usage.tool_calls) == (6, 16)

    numbers = itertools.count()
    costly = researcher(ScriptedModel(tireless, price=Price(input=150, output=150))).run("Do otters float?")
    assert costly.status == "limit" and 0 < costly.usage.usd <= 0.25 and costly.usage.model_calls < 8


@pytest.mark.parametrize(
    "headers",
    [{"Content_Security_Policy": "a" * 20_000}, {f"X_{n}": "a" for n in range(150)}, {"kind": "text/plain; a=\xe9"}],
    ids=["long", "many", "not UTF-8"],
)
async def test_the_headers_of_real_sites_are_read(site, fetch, headers):
    assert await fetch(site.serve("/", "Page", **{"kind": "text/plain"} | headers)) == "Page"


@pytest.mark.parametrize(
    ("location", "asked"),
    [
        ("/to?sig=a%2Fb%3D%7E%2A", "/to?sig=a%2Fb%3D%7E%2A"),
        ("../to?caf\xe9#part", "/to?caf%E9"),
        ("//{place}/to?a b=5%", "/to?a%20b=5%25"),
        ("HTTP://{place}/to", "/to"),
    ],
)
async def test_a_redirect_keeps_its_escapes_and_its_cookie(site, fetch, location, asked):
    site.serve("/to", "Page", "text/plain")
    start = site.serve("/a/b", status=302, Location=location.format(place=site.place), Set_Cookie="seen=1; Path=/")
    assert await fetch(start) == "Page"
    await fetch(site.url + "/to?é")
    assert [(r.path, r.headers["Cookie"]) for r in site.requests[1:]] == [(asked, "seen=1"), ("/to?%C3%A9", None)]


async def test_an_address_inside_a_query_is_not_the_scheme(site):
    with pytest.raises(ToolError, match="private address"):
        await web.fetch(f"{site.place}/?from=https://elsewhere")


async def test_a_proxy_may_be_the_only_one_that_can_look_a_name_up(site, monkeypatch):
    def not_found(*_, **__):
        raise socket.gaierror

    site.serve("http://wiki.localhost/", "Page", "text/plain")
    monkeypatch.setattr(socket, "getaddrinfo", not_found)
    assert await web(proxy=site.url, allow_private=True).fetch("http://WIKI.localhost/") == "Page"
    with pytest.raises(ToolError, match="not found"):
        await web(proxy=site.url).fetch("http://wiki.localhost/")
    with pytest.raises(ConfigError, match="http:// or https://"):
        await web(proxy=f"socks5://{site.place}", allow_private=True).fetch("http://wiki.localhost/")


async def test_search_takes_the_environments_proxy_but_not_its_passwords(site, other_site, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password secret\n")
    variables = {"NETRC": str(tmp_path / "netrc"), "http_proxy": other_site.place, "no_proxy": "elsewhere"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    site.serve("/search", json.dumps({"results": HITS}))
    other_site.serve("http://searx.localhost/search", json.dumps({"results": HITS}))
    for url in (site.url, "http://searx.localhost"):
        assert await web(search_url=url).search("otters") == FOUND
    assert [request.headers["Authorization"] for request in site.requests + other_site.requests] == [None, None]


FIRST_FETCHES = """
import asyncio, sys, warnings
from patternry.tools import web

async def main():
    await asyncio.gather(*(web(allow_private=True, seconds=120).fetch(sys.argv[1]) for _ in range(4)))

asyncio.run(main())
warnings.warn("Still heard")
"""


def test_parallel_fetches_leave_the_programs_warnings_on(site):
    command = [sys.executable, "-c", FIRST_FETCHES, site.serve("/", "<p>Page</p>")]
    assert "Still heard" in subprocess.run(command, capture_output=True, text=True, check=True).stderr
