"""Run by `make floors` alone: a floor that the resolver had to raise has not been tested."""

from importlib.metadata import version

from packaging.version import Version

from tests.support import requirements


def test_each_dependency_is_installed_at_its_floor():
    floors = {each.name: Version(b.version) for each in requirements() for b in each.specifier if b.operator == ">="}
    assert {name: version(name) for name, floor in floors.items() if Version(version(name)) != floor} == {}
