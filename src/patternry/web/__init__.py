"""The web UI and HTTP API, as an ASGI application."""

from importlib.util import find_spec

from patternry.core.base.errors import MissingExtra

if not (find_spec("fastapi") and find_spec("uvicorn")):
    raise MissingExtra("The web UI", "web")

from patternry.web.app import create_app

__all__ = ["create_app"]
