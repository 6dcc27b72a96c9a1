"""The advice to try again, for a model that sends nothing."""

import pytest

from tests.support import patternry

SLOW = """
import asyncio
from patternry import Direct, Message, Model, Reply
from patternry.cli import silence

silence.FIRST_SECONDS = 0.1

class Silent(Model):
    async def complete(self, request, on_text=None):
        await asyncio.sleep(1)
        return Reply(message=Message(role="assistant", text="At last."))

class Downloading(Silent):
    async def prepare(self, notify):
        notify("Downloading.")
        await asyncio.sleep(1)

silent, downloading = Direct(model=Silent()), Direct(model=Downloading())
"""


@pytest.mark.parametrize(("agent", "is_advised"), [("silent", True), ("downloading", False)])
def test_nobody_is_advised_to_interrupt_a_download(tmp_path, agent, is_advised):
    (tmp_path / "slow.py").write_text(SLOW)
    done = patternry("run", "Hi", "--agent", f"slow.py:{agent}", cwd=tmp_path)
    assert (done.stdout.strip(), "To try again" in done.stderr) == ("At last.", is_advised)
