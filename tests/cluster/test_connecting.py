"""TLS and API keys, through a proxy in front of Temporal's development server, which has neither."""

import asyncio
import ssl
from contextlib import suppress

import pytest

from benchmarks.cluster import clerk
from patternry import PatternryError
from patternry.cluster import Cluster
from tests.support import self_signed


@pytest.fixture
def certificate(tmp_path):
    return self_signed(tmp_path, "DNS:temporal.test")


async def test_mutual_tls_and_an_api_key_from_temporals_variables(url, temporal, certificate, monkeypatch):
    sent, writers = bytearray(), []

    async def copy(reader, writer, kept):
        with suppress(OSError):
            while data := await reader.read(65536):
                kept += data
                writer.write(data)

    async def relay(reader, writer):
        inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", temporal.port)
        writers.extend([writer, inner_writer])
        await asyncio.gather(copy(reader, inner_writer, sent), copy(inner_reader, writer, bytearray()))

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate)
    context.load_verify_locations(certificate[0])
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    try:
        with pytest.raises(PatternryError, match="TLS settings"):
            await Cluster(url, address, tls=True).asubmit(clerk.agent, "Go")
        assert not sent

        monkeypatch.setenv("TEMPORAL_ADDRESS", address)
        monkeypatch.setenv("TEMPORAL_API_KEY", "a" * 40)
        monkeypatch.setenv("TEMPORAL_TLS_SERVER_NAME", "temporal.test")
        for name, file in {"SERVER_CA_CERT": 0, "CLIENT_CERT": 0, "CLIENT_KEY": 1}.items():
            monkeypatch.setenv(f"TEMPORAL_TLS_{name}_PATH", str(certificate[file]))
        cluster = Cluster(url)
        run_id = await cluster.asubmit(clerk.agent, "Go")
        assert "00011" * 39 in "".join(f"{byte:08b}" for byte in sent)  # HTTP/2's Huffman code for "a"
        assert "a" * 40 not in repr(await cluster.store.read(run_id))
    finally:
        proxy.close()
        for writer in writers:
            writer.close()
