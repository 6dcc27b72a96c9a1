"""HTTP for model calls, by aiohttp. It is slow to import, so nothing imports this before the first live request."""

from patternry.models.http.transport import Transport

__all__ = ["Transport"]
