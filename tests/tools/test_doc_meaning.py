"""`docs` by meaning: the hub's model, a provider's, and the index on disk."""

import json
import math
import os
import socket
import subprocess
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from patternry import ConfigError, ToolContext
from patternry.models.embeddings import named
from patternry.models.embeddings.files import DEFAULT, folder_and_weights
from patternry.tools import doc_search, docs

NOTES = {
    "a.txt": "Customers get their money back within thirty days of purchase.",
    "b.txt": "Staff may work from home on two days of each week.",
    "c.txt": "The boiler shows E4711 when its pressure is low.",
    "d.txt": "The boiler shows E4712 when its fan is stuck.",
}
SEARCH = """
import sys
from patternry import ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import docs
model = ScriptedModel([call("search_docs", query=sys.argv[2]), lambda request: request.messages[-1].text])
print(ReAct([docs(sys.argv[1], embeddings=sys.argv[3])], model=model).run("Search").text)
"""


def search(folder, query, **settings):
    return docs(**settings).search_docs(
        query, ToolContext(deps=None, run_id="", idempotency_key="", find_workspace=lambda: folder)
    )


def start(folder, query, embeddings="auto", *, before="", **variables):
    command = [sys.executable, "-c", before + SEARCH, str(folder), query, embeddings]
    return subprocess.Popen(command, env=os.environ | variables, stdout=-1, stderr=-1, text=True)


def forget():
    doc_search._index.cache_clear()


@pytest.fixture
def notes(workspace):
    for name, text in NOTES.items():
        (workspace / name).write_text(text)
    return workspace


class Embeddings(BaseHTTPRequestHandler):
    """Texts are alike if they end in the same word."""

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        server.asked.append((self.path, self.headers["authorization"], body["model"]))
        server.texts += body["input"]
        places = [zlib.crc32(text.split()[-1].encode()) % 251 for text in body["input"]]
        data = [{"index": n, "embedding": [3.0 * (at == i) for i in range(251)]} for n, at in enumerate(places)]
        status, reply = server.faults.pop(0) if server.faults else (200, {"data": data[::-1]})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.asked, server.texts, server.faults = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_passage_is_found_by_its_meaning_and_a_code_by_its_letters(notes):
    assert search(notes, "refund policy", embeddings="none") == "Nothing was found. Try other words."
    assert search(notes, "refund policy", embeddings="local") == f"Source: a.txt:1\n{NOTES['a.txt']}"
    assert search(notes, "Is remote employment allowed?").startswith("Source: b.txt")
    assert search(notes, "E4711").startswith("Source: c.txt") and search(notes, "E4712").startswith("Source: d.txt")
    asked = "Since yesterday evening our little machine keeps flashing {}, so could somebody explain what happened?"
    assert [search(notes, asked.format(code))[:13] for code in ("E4711", "E4712")] == ["Source: c.txt", "Source: d.txt"]
    assert search(notes, "giraffe") == "Nothing was found. Try other words."


def test_a_converted_model_gives_the_vectors_of_its_published_onnx_form():
    texts = [*NOTES.values(), "", "A long text goes on. " * 100]
    ours, published = (named(f"local:{owner}/all-MiniLM-L6-v2") for owner in ("sentence-transformers", "Xenova"))
    assert ours.identity != published.identity
    for one, other in zip(ours.embed(texts), published.embed(texts), strict=True):
        assert one @ other / math.sqrt((one @ one) * (other @ other)) > 0.97


def test_the_same_weights_without_their_prefixes_share_no_index(tmp_path):
    default = named("local")
    (tmp_path / "renamed").symlink_to(folder_and_weights(DEFAULT)[0])
    renamed = named(f"local:{tmp_path / 'renamed'}")
    assert (renamed.embed(["A note"])[0] != default.embed(["A note"])[0]).any()
    assert renamed.identity != default.identity


def test_a_folder_whose_weights_are_cut_short_is_refused(notes, tmp_path):
    from huggingface_hub import hf_hub_download

    for name, size in [("config.json", None), ("tokenizer.json", None), ("model.safetensors", 100_000)]:
        with open(hf_hub_download(DEFAULT, name), "rb") as file:
            (tmp_path / name).write_bytes(file.read(size))
    with pytest.raises(ConfigError, match="cannot be loaded"):
        search(notes, "staff", embeddings=f"local:{tmp_path}")


def test_a_script_that_the_model_never_learned_is_searched_by_words(workspace):
    (workspace / "a.txt").write_text("Гарантия действует два года.")
    (workspace / "b.txt").write_text("Доставка занимает неделю.")
    assert search(workspace, "гарантия") == "Source: a.txt:1\nГарантия действует два года."


def test_once_fetched_the_model_needs_no_hub_and_leaves_no_telemetry(notes, tmp_path):
    search(notes, "refund", embeddings="local")
    from huggingface_hub.constants import HF_HUB_CACHE

    places = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "HF_HUB_CACHE": HF_HUB_CACHE}
    (tmp_path / "home").mkdir()
    unset = "import os; os.environ.pop('ORT_DISABLE_TELEMETRY', None)"
    out, errors = start(notes, "refund policy", before=unset, HF_HUB_OFFLINE="1", **places).communicate()
    assert out.startswith("Source: a.txt") and not errors and not list((tmp_path / "home").iterdir())


def test_without_the_extra_or_the_hub_it_searches_words_and_says_so(notes, tmp_path, cache):
    without = start(notes, "staff", before="import sys; sys.modules['onnxruntime'] = None")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "HF_HUB_CACHE": str(tmp_path / "hub")}
        offline = start(notes, "staff", **hub).communicate()
    for (out, errors), cause in [(without.communicate(), "patternry[embeddings]"), (offline, "Could not get")]:
        assert out == f"Source: b.txt:1\n{NOTES['b.txt']}\n" and "by words only" in errors and cause in errors
    assert not list(cache.iterdir())


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("opnai:small", "Did you mean 'openai'"),
        ("openai", "openai:NAME"),
        ("openai:small", "Set OPENAI_API_KEY"),
        ("local:.", "ONNX"),
        ("local:sentence-transformers/all-mpnet-base-v2", "only a plain BERT model"),
    ],
)
def test_a_model_that_was_named_and_cannot_be_used_is_refused(notes, name, advice):
    with pytest.raises(ConfigError, match=advice):
        search(notes, "staff", embeddings=name)


@pytest.mark.parametrize(
    ("name", "variable", "path"),
    [("openai", "", "/v1"), ("ollama", "OLLAMA_HOST", "/v1"), ("gemini", "GOOGLE_GEMINI_BASE_URL", "/v1beta/openai")],
)
def test_a_provider_embeds_and_its_tool_counts_as_sending(notes, provider, monkeypatch, name, variable, path):
    if variable:
        monkeypatch.setenv(variable, provider.url)
        monkeypatch.setenv(f"{name.upper()}_API_KEY", "sk-secret")
    assert search(notes, "boiler stuck.", embeddings=f"{name}:small:v1").startswith("Source: d.txt")
    assert set(provider.asked) == {(f"{path}/embeddings", "Bearer sk-secret", "small:v1")}
    assert docs(embeddings=f"{name}:small")["search_docs"].outbound and not docs["search_docs"].outbound


@pytest.mark.parametrize(
    ("fault", "said"),
    [((401, {"error": {"message": "Bad sk-secret"}}), "refused the key"), ((200, {"data": []}), "did not send")],
)
def test_when_the_provider_fails_words_still_find_and_the_result_says_so(notes, provider, fault, said):
    provider.faults = [fault]
    found = search(notes, "staff", embeddings="openai:small")
    assert found.startswith("Source: b.txt") and "by words only" in found and said in found and "secret" not in found
    provider.faults = [(503, {})]
    assert search(notes, "staff", embeddings="openai:small") == f"Source: b.txt:1\n{NOTES['b.txt']}"


def test_only_what_changed_is_embedded_again_and_what_went_leaves_the_disk(notes, provider, cache):
    search(notes, "staff", embeddings="openai:small")
    [index] = cache.rglob("*.db")
    assert b"money back" in index.read_bytes() and index.parent.stat().st_mode & 0o077 == 0
    forget()
    provider.texts.clear()
    (notes / "a.txt").unlink()
    (notes / "b.txt").write_text("Staff park behind the hall.")
    (notes / "c.txt").touch()
    assert search(notes, "staff", embeddings="openai:small") == "Source: b.txt:1\nStaff park behind the hall."
    assert provider.texts == ["b  Staff park behind the hall.", "staff"]
    assert b"money back" not in index.read_bytes() and b"from home" not in index.read_bytes()
    search(notes, "staff", embeddings="openai:large")
    assert len(provider.texts) == 2 + 4


def test_processes_share_the_index(workspace, provider):
    for number in range(300):
        (workspace / f"{number}.txt").write_text(f"Part p{number} is in stock {number}")
    for process in [start(workspace, "p7 7", "openai:small") for _ in range(3)]:
        out, errors = process.communicate()
        assert out.startswith("Source: 7.txt:1") and not errors
    provider.texts.clear()
    assert "Source: 7.txt:1" in search(workspace, "p7 7", embeddings="openai:small")
    assert provider.texts == ["p7 7"]


def test_a_search_that_runs_out_of_time_says_so_and_the_next_goes_on(workspace, provider):
    for number in range(40):
        (workspace / f"{number}.txt").write_text(f"Part p{number}")
    found = search(workspace, "p7", embeddings="openai:small", embed_seconds=1e-9)
    assert found.startswith("Source: 7.txt") and "32 of 40 passages are indexed by meaning" in found
    forget()
    assert "words only" not in search(workspace, "p7", embeddings="openai:small", embed_seconds=1e-9)
    assert len(provider.texts) == 41


def test_a_damaged_index_is_made_anew_and_an_unwritable_one_is_done_without(
    notes, provider, cache, monkeypatch, caplog
):
    expected = search(notes, "staff", embeddings="openai:small")
    [index] = cache.rglob("*.db")
    index.write_bytes(b"not a database" * 99)
    forget()
    assert search(notes, "staff", embeddings="openai:small") == expected and b"money back" in index.read_bytes()
    monkeypatch.setenv("PATTERNRY_CACHE", str(index))
    forget()
    assert search(notes, "staff", embeddings="openai:small") == expected and "cannot be kept" in caplog.text


def test_the_index_of_a_folder_that_is_long_gone_is_removed(tmp_path, provider, cache):
    def index(name):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.txt").write_text("A note")
        search(tmp_path / name, "note", embeddings="openai:small")

    index("kept"), index("gone")
    (tmp_path / "gone").rename(tmp_path / "moved")
    for shelf in (cache / "docs").iterdir():
        os.utime(shelf, (0, 0))
    index("new")
    assert {os.path.basename(label.read_text()) for label in cache.rglob("folder")} == {"kept", "new"}
