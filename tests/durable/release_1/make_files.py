"""Made files.db.xz, when run on release 0.1 (4808a18). Never run it on a later one."""

import lzma
import sqlite3
import tempfile
from pathlib import Path

from patternry import ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import files

FOLDER = Path(__file__).parent
PROTOCOLS = ("native", "json")
CALLS = [
    ("read_file", {"path": "a.txt"}),
    ("search_files", {"text": "old"}),
    ("list_files", {}),
    ("write_file", {"path": "a.txt", "content": "new"}),
]


def scribe(protocol):
    def respond(request):
        done = sum(message.role == "assistant" for message in request.messages)
        if done == len(CALLS):
            return "Written." if protocol == "native" else {"answer": "Written."}
        name, arguments = CALLS[done]
        return call(name, **arguments) if protocol == "native" else {"tool": name, "arguments": arguments}

    return ReAct([files(approval=True)], model=ScriptedModel(respond), protocol=protocol)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        store, work = Path(folder, "runs.db"), Path(folder, "work")
        work.mkdir()
        for protocol in PROTOCOLS:
            for status, approve in {"done": lambda _: True, "waiting": None}.items():
                (work / "a.txt").write_text("old")
                options = {"store": store, "workspace": work, "approve": approve, "run_id": f"{protocol} {status}"}
                assert scribe(protocol).run("Write", **options).status == status
        sqlite3.connect(store).execute("vacuum into ?", [f"{folder}/copy.db"])
        (FOLDER / "files.db.xz").write_bytes(lzma.compress(Path(folder, "copy.db").read_bytes()))
