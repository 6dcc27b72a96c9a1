"""pyproject.toml declares what the source imports, each from a version on."""

import ast
import sys
from importlib.metadata import packages_distributions

import pytest
from packaging.utils import canonicalize_name

from tests.support import ROOT, requirements

OURS = {"patternry", "agent_patterns"}
THE_USERS_OWN = {"langchain_core"}  # imported only to talk to a LangChain model that the user brings
IMPORTERS = {"require", "import_module"}


def modules_in(node):
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=module, level=0):
            return [module]
        case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str(module)), *_]) if name in IMPORTERS:
            return [module]
    return []


@pytest.fixture(scope="module")
def providers():
    """For each module that the source imports, the distributions that hold it."""
    nodes = (node for path in (ROOT / "src").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes())))
    imported = {module.partition(".")[0] for node in nodes for module in modules_in(node)}
    installed = packages_distributions()
    foreign = imported - sys.stdlib_module_names - OURS - THE_USERS_OWN
    return {module: {canonicalize_name(name) for name in [module, *installed.get(module, ())]} for module in foreign}


def test_every_import_is_declared(providers):
    declared = {canonicalize_name(requirement.name) for requirement in requirements()}
    assert [module for module, names in providers.items() if not names & declared] == []


def test_every_dependency_is_imported(providers):
    imported = set().union(*providers.values())
    assert [each.name for each in requirements() if canonicalize_name(each.name) not in imported] == []


def test_every_dependency_has_one_floor():
    floors = {}
    for requirement in requirements():
        floors.setdefault(requirement.name, set()).update(
            b.version for b in requirement.specifier if b.operator == ">="
        )
    assert [name for name, versions in floors.items() if len(versions) != 1] == []
