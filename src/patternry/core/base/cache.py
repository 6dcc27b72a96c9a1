"""Where downloads and indexes are kept."""

from __future__ import annotations

import os
from pathlib import Path


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "patternry")
    return Path(os.environ.get("PATTERNRY_CACHE") or default)
