"""TLS and API keys, through a proxy in front of Temporal's development server, which has neither."""

import asyncio
import ssl
import subprocess
from contextlib import suppress

import pytest

from benchmarks.cluster import clerk
from patternry import PatternryError
from patternry.cluster import Cluster
from tests.support import program


@pytest.fixture
def certificate(tmp_path):
    files = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=temporal.test"
    request += " -addext subjectAltName=DNS:temporal.test -addext basicConstraints=critical,CA:FALSE"
    subprocess.run([program("openssl"), *request.split(), "-out", files[0], "-keyout", files[1]], check=True)
    return files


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
