from patternry import CodeChat
from patternry.testing import ScriptedModel
from tests.web.rig import site


def test_a_store_in_the_workspace_is_neither_listed_nor_served(tmp_path):
    (tmp_path / "note.txt").write_text("Hi")
    agent = CodeChat(model=ScriptedModel(["```python\nprint(1)\n```", "It is 1. TERMINATE"]), workspace=tmp_path)
    with site(tmp_path, agents={"writer": agent}) as client:
        path = f"/api/runs/{client.settled(client.start('writer'))['run_id']}"
        listed = [file["path"] for file in client.ok("GET", f"{path}/files")["files"]]
        assert "note.txt" in listed and not [name for name in listed if name.startswith("runs.db")]
        for name in ("runs.db", "runs.db-wal", "runs.db-shm", "runs.db-owners"):
            assert client.get(f"{path}/file", params={"path": name}).status_code == 404
