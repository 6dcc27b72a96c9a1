from tests.interface import interface
from tests.support import ROOT


def test_the_public_interface_is_its_snapshot():
    saved, now = set((ROOT / "tests" / "interface.txt").read_text().splitlines()), set(interface())
    assert sorted(saved - now) == [], "Programs rely on these. Put them back."
    assert sorted(now - saved) == [], "These would be public for ever. If that is meant, run `make interface`."
