"""What the SQLite store and the tools that must leave its files alone both have to know."""

from __future__ import annotations

from pathlib import Path
from weakref import WeakValueDictionary

APPLICATION_ID = b"PTRY"
"""In the header of the main file, and at the start of the owners' file."""
SIDE_FILES = ("-wal", "-shm", "-journal", "-owners")
IN_USE: WeakValueDictionary[Path, object] = WeakValueDictionary()
"""This process's stores, each with its writer."""
