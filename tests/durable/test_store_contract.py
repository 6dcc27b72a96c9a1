import pytest

from patternry import MemoryStore, Store
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import EntriesContract, StoreContract


class TestMemory(StoreContract, EntriesContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class RunsOnly(MemoryStore):
    entries, change_entries = Store.entries, Store.change_entries


class TestAStoreWithoutEntries(StoreContract):
    @pytest.fixture
    def store(self):
        return RunsOnly()


class TestSQLite(StoreContract, EntriesContract):
    @pytest.fixture
    def store(self, tmp_path):
        return SQLiteStore(tmp_path / "runs.db")
