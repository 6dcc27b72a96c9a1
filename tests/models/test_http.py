"""The HTTP layer, against servers that write raw bytes."""

import asyncio
import base64
import gzip
import json
import os
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress

import pytest

from patternry import ConfigError, Direct, ModelError
from patternry.models import ChatModel
from patternry.models.http import trust
from patternry.models.proxies import usual_proxy
from patternry.testing import FakeProvider, HttpReply
from tests.support import self_signed

BODY = json.dumps({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}).encode()
ZIPPED = gzip.compress(BODY)
OK = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


@pytest.fixture
def listen():
    """Starts a server that gives each connection to `handle`, and returns its port."""
    listeners = []

    def start(handle, tls=None):
        def serve(connection):
            with suppress(OSError), tls.wrap_socket(connection, server_side=True) if tls else connection as peer:
                handle(peer)

        def accept(listener):
            with suppress(OSError):
                while True:
                    threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

        listeners.append(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=accept, args=(listeners[-1],), daemon=True).start()
        return listeners[-1].getsockname()[1]

    yield start
    for listener in listeners:
        with listener, suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's side of TLS, with a certificate for 127.0.0.1 that the client trusts."""
    certificate, key = self_signed(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


def read_request(peer):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += peer.recv(1) or b"\r\n\r\n"
    left = int(head.lower().partition(b"content-length: ")[2].partition(b"\r")[0] or 0)
    with peer.makefile("rb") as file:
        return (head + file.read(left)).decode()


def replying(*pieces):
    def handle(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        read_request(peer)
        for piece in pieces:
            peer.sendall(piece)

    return handle


def agent_at(port, origin="http://127.0.0.1", **settings):
    return Direct(model=ChatModel("m", base_url=f"{origin}:{port}/{os.urandom(4).hex()}", retries=0, **settings))


def test_a_reply_that_a_gateway_compressed_unasked_is_read(listen):
    reply = b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED)
    assert agent_at(listen(replying(reply))).run("Hello").text == "Hi"


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (b"", "closed before"),
        (OK[:-5], "closed before"),
        (b"SSH-2.0-OpenSSH\r\n", "not sound HTTP"),
        (b"HTTP/1.1 307 Elsewhere\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n", "307"),
    ],
    ids=["nothing", "cut off", "another protocol", "redirect"],
)
def test_a_bad_reply_is_a_typed_error(listen, reply, told):
    with pytest.raises(ModelError, match=told):
        agent_at(listen(replying(reply))).run("Hello")


async def test_a_connection_that_the_server_closed_while_idle_costs_no_retry(listen):
    closed = threading.Semaphore(0)

    def answer_once(peer):
        replying(OK)(peer)
        peer.shutdown(socket.SHUT_RDWR)
        closed.release()

    agent = agent_at(listen(answer_once))
    for _ in range(3):
        assert (await agent.arun("Hello")).text == "Hi" and await asyncio.to_thread(closed.acquire, timeout=60)
        await asyncio.sleep(0.01)  # a turn of the loop, in which it sees the close


async def test_a_large_request_crosses_a_reused_tls_connection(listen, tls):
    peers = []

    def answer_twice(peer):
        peers.append(peer)
        for _ in range(2):
            replying(OK)(peer)

    agent = agent_at(listen(answer_twice, tls), "https://127.0.0.1")
    assert [(await agent.arun(task)).text for task in ("Hello", "word " * 1_000_000)] == ["Hi", "Hi"]
    assert len(peers) == 1


def test_a_certificate_for_another_name_is_refused(listen, tls):
    with pytest.raises(ModelError, match="not trusted"):
        agent_at(listen(replying(OK), tls), "https://localhost").run("Hello")


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("said", [b"", OK[:-5]], ids=["before any reply", "in mid-reply"])
async def test_cancelling_a_run_closes_its_request(listen, tls, secure, said):
    asked, hung_up = threading.Event(), threading.Event()

    def think(peer):
        read_request(peer)
        peer.sendall(said)
        asked.set()
        with suppress(OSError):
            peer.recv(1)
        hung_up.set()

    agent = agent_at(listen(think, tls if secure else None), f"http{'s' * secure}://127.0.0.1")
    run = asyncio.create_task(agent.arun("Hello"))
    assert await asyncio.to_thread(asked.wait, 60)
    run.cancel()
    assert await asyncio.to_thread(hung_up.wait, 60)


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_goes_through_a_proxy_that_sees_its_own_password_and_not_the_key(listen, tls, secure_proxy):
    seen = {}

    def provider(peer):
        seen["provider"] = read_request(peer)
        peer.sendall(OK)

    async def tunnel(reader, writer):
        async def pipe(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    sink.write(data)
            sink.close()

        seen["proxy"] = (await reader.readuntil(b"\r\n\r\n")).decode()
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async def through_the_proxy():
        server = await asyncio.start_server(tunnel, "127.0.0.1", 0, ssl=tls if secure_proxy else None)
        proxy = f"http{'s' * secure_proxy}://ann:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            return await agent_at(port, "https://127.0.0.1", proxy=proxy, api_key="the-key").arun("Hello")
        finally:
            server.close()

    port = listen(provider, tls)
    assert asyncio.run(through_the_proxy()).text == "Hi"
    password = base64.b64encode(b"ann:p@ss").decode()
    assert seen["proxy"].startswith(f"CONNECT 127.0.0.1:{port} ") and password in seen["proxy"]
    assert "the-key" not in seen["proxy"] and "the-key" in seen["provider"] and password not in seen["provider"]


def test_a_proxy_that_refuses_or_cannot_be_used_is_named(listen):
    refusing = listen(replying(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n"))
    with pytest.raises(ModelError, match="proxy answered with status 407"):
        agent_at(refusing, "https://127.0.0.1", proxy=f"127.0.0.1:{refusing}").run("Hello")
    with pytest.raises(ConfigError, match="http:// or https://"):
        agent_at(refusing, proxy=f"socks5://127.0.0.1:{refusing}").run("Hello")


FORKS = """
import asyncio, os
from patternry import Direct

agent, loop = Direct(model="openai:fake"), asyncio.new_event_loop()
loop.run_until_complete(agent.arun("before"))
if os.fork():
    os.wait()
    print(loop.run_until_complete(agent.arun("after")).text)
else:
    print(agent.run("after").text, flush=True)
"""


def test_a_forked_child_opens_its_own_connection_and_spares_its_parents():
    with FakeProvider(lambda _: "Hi") as provider:
        env = os.environ | {"OPENAI_BASE_URL": provider.url}
        done = subprocess.run([sys.executable, "-c", FORKS], env=env, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr, provider.connections) == ("Hi\nHi\n", "", 2)


FORKS_MID_REQUEST = """
import os, signal, sys, threading
from patternry import Direct
from patternry.models import ChatModel

agent = Direct(model=ChatModel("fake", base_url=sys.argv[1], max_in_flight=1))
threading.Thread(target=agent.run, args=("slow",), daemon=True).start()
input()
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    print(agent.run("child").text, flush=True)
"""


def test_a_forked_child_does_not_queue_behind_its_parents_requests():
    def respond(request):
        if request.messages[-1].text == "slow":
            print(file=process.stdin, flush=True)
            process.wait()
        return "Hi"

    with FakeProvider(respond) as provider:
        command = [sys.executable, "-c", FORKS_MID_REQUEST, provider.url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout.read() == "Hi\n"


@pytest.mark.parametrize("ending", ["drops", "lingers"])
def test_a_stream_that_has_said_done_is_not_paid_for_twice(ending):
    answered = threading.Event()

    def events():
        yield from ({"choices": [{"index": 0, "delta": {"content": "Hi"}, "finish_reason": "stop"}]}, "[DONE]")
        if ending == "lingers":
            answered.wait()

    with FakeProvider([HttpReply.events(events(), drop=ending == "drops"), "Again"]) as provider:
        agent = Direct(model=provider.model(retries=0, timeout=30))
        texts = [list(agent.stream("Hello"))[-1].result.text for _ in range(2)]
        answered.set()
    assert (texts, provider.connections) == (["Hi", "Again"], 2)


async def test_streams_and_models_with_other_timeouts_share_a_connection():
    with FakeProvider(lambda _: "Hi") as provider:
        for seconds in (100, 200, 300):
            [event async for event in Direct(model=provider.model(timeout=seconds)).stream("Hello")]
        assert provider.connections < 3  # on a stalled machine, a stream's end may come too late to keep one


BURSTS = """
import asyncio, resource, sys
from patternry import Direct
from patternry.models import ChatModel

async def main():
    for url in sys.argv[1:]:
        agent = Direct(model=ChatModel("fake", base_url=url, retries=0))
        await asyncio.gather(*(agent.arun("Hello") for _ in range(32)))

resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
asyncio.run(main())
"""


def test_idle_connections_to_other_servers_do_not_use_up_the_open_files():
    with ExitStack() as stack:
        providers = [stack.enter_context(FakeProvider(lambda _: "Hi")) for _ in range(5)]
        command = [sys.executable, "-c", BURSTS, *(provider.url for provider in providers)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stderr, [len(provider.requests) for provider in providers]) == ("", [32] * 5)


LOOPS = """
import asyncio, gc, os, sys, threading
from patternry import Direct, Limits
from patternry.models import ChatModel

agent = Direct(model=ChatModel("m", base_url=sys.argv[1], retries=0))
assert "aiohttp" not in sys.modules
agent.run("Hello")
before = len(os.listdir("/dev/fd"))
agent.run("word " * 300_000)
list(agent.stream("Hello"))
agent.run("last")
assert agent.run("hang", limits=Limits(seconds=0.3)).status == "limit"
assert len(os.listdir("/dev/fd")) == before
gc.collect()

asyncio.new_event_loop().run_until_complete(agent.arun("Hello"))
running = asyncio.new_event_loop()
threading.Thread(target=running.run_forever, daemon=True).start()
asyncio.run_coroutine_threadsafe(agent.arun("Hello"), running).result()
"""
CLOSED_BY_HAND = """
import asyncio, os, sys
from patternry import Direct
from patternry.models import ChatModel

agent, counts = Direct(model=ChatModel("m", base_url=sys.argv[1], retries=0)), set()
for _ in range(5):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(agent.arun("Hello"))
    loop.close()
    counts.add(len(os.listdir("/dev/fd")))
assert len(counts) == 1
"""


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(
    ("program", "options"),
    [(LOOPS, ["-Werror", "-Wignore:unclosed event loop"]), (CLOSED_BY_HAND, [])],
    ids=["ended or left open", "closed by hand"],
)
def test_event_loops_leave_no_connection_and_no_warning(listen, tls, secure, program, options):
    over = threading.Event()

    def answer(peer):
        while (request := read_request(peer)).startswith("POST"):
            if request.endswith('"hang"}]}'):
                over.wait()
            is_last = request.endswith('"last"}]}')
            peer.sendall(OK.replace(b"OK", b"OK\r\nConnection: close") if is_last else OK)
            if is_last:
                over.wait()

    url = f"http{'s' * secure}://127.0.0.1:{listen(answer, tls if secure else None)}"
    done = subprocess.run([sys.executable, *options, "-c", program, url], capture_output=True, text=True)
    over.set()
    assert (done.returncode, done.stderr) == (0, "")


def test_a_server_that_stops_reading_a_large_request_times_out():
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(ModelError, match=r"timeout=0\.1|Cannot reach"):
        agent_at(deaf.getsockname()[1], timeout=0.1).run("word " * 4_000_000)


@pytest.fixture
def proxies(monkeypatch):
    """Sets proxy variables, in an environment that has no others."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


def test_a_proxy_that_is_down_is_named_and_can_be_corrected_in_the_same_process(proxies):
    with FakeProvider(["Hi"]) as provider, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place, url = f"127.0.0.1:{closed.getsockname()[1]}", provider.url.replace("127.0.0.1", "gateway.localhost")
        proxies("HTTP_PROXY", f"http://ann:hunter22@{place}")
        with pytest.raises(ModelError, match=f"through the proxy {place}: .* Check HTTP_PROXY") as caught:
            Direct(model=provider.model(base_url=url, retries=0)).run("Hello")
        assert "hunter22" not in str(caught.value)
        proxies("HTTP_PROXY", provider.origin)
        assert Direct(model=provider.model(base_url=url, retries=0)).run("Hello").text == "Hi"


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [("10.1.2.3:8000", True), ("[fd00::1]", True), ("a.corp.example", True), ("box", True), ("10.2.0.1", False)],
)
def test_no_proxy_takes_networks_domains_and_ports(proxies, host, is_direct):
    proxies("HTTPS_PROXY", "http://proxy.example")
    proxies("NO_PROXY", "10.1.0.0/16, fd00::/8,.corp.example,box:443")
    assert (usual_proxy(f"https://{host}/v1")[0] is None) == is_direct


def test_the_systems_cas_are_found_where_openssl_was_built_to_look_elsewhere(listen, tls, monkeypatch, request):
    monkeypatch.setattr(trust, "_BUNDLES", ("absent.pem", os.environ["SSL_CERT_FILE"]))
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    paths = ssl.get_default_verify_paths()._replace(cafile=None)
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
    trust._context.cache_clear()
    request.addfinalizer(trust._context.cache_clear)
    assert agent_at(listen(replying(OK), tls), "https://127.0.0.1").run("Hello").text == "Hi"


@pytest.mark.parametrize("secure", [False, True])
def test_a_refusal_that_comes_before_the_request_is_whole_is_read(listen, tls, secure):
    def refuse(peer):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.recv(100)
        peer.sendall(b"HTTP/1.1 403 No\r\nContent-Length: 7\r\n\r\nToo big")
        while peer.recv(65536):  # as servers do, since closing on unread data may destroy their own reply
            pass

    with pytest.raises(ModelError, match="Too big"):
        agent_at(listen(refuse, tls if secure else None), f"http{'s' * secure}://127.0.0.1").run("word " * 1_500_000)


def test_a_server_that_falls_silent_in_mid_reply_times_out(listen):
    def stall(peer):
        replying(OK[:-5])(peer)
        peer.recv(1)

    with pytest.raises(ModelError, match=r"sent nothing for timeout=0\.3|Cannot reach"):
        agent_at(listen(stall), timeout=0.3).run("Hello")
