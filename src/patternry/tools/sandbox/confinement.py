"""What code may use, and how much of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from patternry.tools.kit import Approval, Count, Kit, Seconds

Isolation = Literal["auto", "bubblewrap", "monty", "off"]


@dataclass(frozen=True, kw_only=True, repr=False)
class Confinement(Kit):
    isolation: Isolation = "auto"
    """The default is bubblewrap where it works, else Monty. It never falls to "off"."""
    python: str | None = None
    """An interpreter or an environment's folder. It defaults to the one that runs this program."""
    network: bool = False
    install: bool = False
    """The model may install wheels into the workspace. Only the installer gets the network."""
    read_only: bool = False
    readable: tuple[str, ...] = ()
    """More files and folders that the code may read, at their own paths."""
    env: dict[str, str] = field(default_factory=dict)
    approval: Approval = False
    seconds: Seconds = 30
    memory_mb: Count = 2048
    file_mb: Count = 1024
    processes: Count = 128
    max_output: Count = 10_000
