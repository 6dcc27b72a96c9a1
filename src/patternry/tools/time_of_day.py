"""The `clock` entry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from patternry.core.base.errors import ConfigError, ToolError
from patternry.core.types.tool import Tool, tool
from patternry.tools.kit import ToolKit


def _zone(name: str, problem: type[Exception]) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise problem(f"Unknown time zone {name!r}. Use a name such as Europe/Oslo or UTC.") from None


@dataclass(frozen=True, kw_only=True, repr=False)
class Clock(ToolKit):
    timezone: str = ""
    """Used when the model names none. It defaults to the machine's."""

    entry = "clock"
    main_setting = "timezone"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timezone:
            _zone(self.timezone, ConfigError)

    def _make_tools(self) -> Iterator[Tool]:
        def clock(timezone: str = "") -> str:
            """The date and time now, here or in a time zone such as Asia/Tokyo."""
            name = timezone.strip() or self.timezone
            now = datetime.now(UTC).astimezone(_zone(name, ToolError) if name else None)
            return f"{now:%A} {now.isoformat(timespec='seconds')} ({name or now.tzname()})"

        yield tool(clock, read_only=True, poll=True)


clock = Clock()
