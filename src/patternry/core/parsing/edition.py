"""A reply that the first release read and acted on must be read in the same way when its run replays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

AS_FIRST_EDITION: ContextVar[bool] = ContextVar("patternry_as_first_edition", default=False)
"""Set while such a reply is read. A reader that has since become stricter, or reads more forms, looks at it."""

FIRST_EDITION_SCHEMAS: ContextVar[bool] = ContextVar("patternry_first_edition_schemas", default=False)
"""Set throughout a run that the first release began. Its schemas stay without pydantic's bounds, which still hold."""


@contextmanager
def reading_as_first_edition(applies: bool) -> Iterator[None]:
    token = AS_FIRST_EDITION.set(applies)
    try:
        yield
    finally:
        AS_FIRST_EDITION.reset(token)
