import pytest

from patternry import MemoryStore
from patternry.stores.sqlite import SQLiteStore
from patternry.testing import StoreContract


class TestMemory(StoreContract):
    @pytest.fixture
    def store(self):
        return MemoryStore()


class TestSQLite(StoreContract):
    @pytest.fixture
    def store(self, tmp_path):
        return SQLiteStore(tmp_path / "runs.db")
