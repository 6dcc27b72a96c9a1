import os

import pytest

from benchmarks.cluster.servers import Postgres, Temporal, find, sql
from patternry.stores.postgres import open_store
from tests.support import program


@pytest.fixture(scope="session")
def postgres():
    program(find("initdb") or "initdb")
    with Postgres(fsync=False) as server:
        yield server


@pytest.fixture(scope="session")
def temporal():
    program(find("temporal") or "temporal")
    with Temporal() as server:
        yield server


@pytest.fixture
def url(postgres):
    """An empty store."""
    sql(postgres.url(), "DROP SCHEMA IF EXISTS patternry CASCADE")
    yield postgres.url()
    open_store(postgres.url()).close()


@pytest.fixture(autouse=True)
def _no_real_temporal(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))
