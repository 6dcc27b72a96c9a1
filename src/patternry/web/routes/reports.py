"""The reports that `patternry compare` leaves."""

from __future__ import annotations

import secrets
import time
from pathlib import Path
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from patternry.web.guards import Refusal
from patternry.web.schemas import Link, ReportEntry
from patternry.web.services import Server, Services

router = APIRouter(tags=["reports"])
frames = APIRouter(include_in_schema=False)

_TICKET_SECONDS = 60
_FRAME_HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'",
    "cache-control": "no-store",
}


class _Brief(msgspec.Struct):
    title: str = ""
    verdict: str = ""
    recommended: str | None = None
    cases: int = 0
    status: str = "done"


def _folders(server: Services) -> dict[str, Path]:
    return {path.parent.name: path.parent for path in server.reports.glob("*/report.json")}


def _file(server: Services, name: str, file: str) -> Path:
    folder = _folders(server).get(name)
    if folder is None or not (folder / file).is_file():
        raise Refusal(404, f"There is no report {name[:100]!r}.")
    return folder / file


@router.get("/reports", response_model=list[ReportEntry])
def list_reports(server: Server) -> Any:
    """Newest first."""
    entries = []
    for name, folder in _folders(server).items():
        path = folder / "report.json"
        try:
            brief = msgspec.json.decode(path.read_bytes(), type=_Brief)
            brief.recommended = brief.recommended if brief.status == "done" else None  # it only led so far
            entries.append(msgspec.structs.asdict(brief) | {"name": name, "written": path.stat().st_mtime})
        except (OSError, msgspec.DecodeError):
            continue  # some other program's file
    return sorted(entries, key=lambda entry: entry["written"], reverse=True)


@router.get("/reports/{name}", response_model=dict[str, Any])
def get_report(server: Server, name: str) -> Response:
    """As `patternry compare --json` prints it."""
    return Response(_file(server, name, "report.json").read_bytes(), media_type="application/json")


@router.post("/reports/{name}/link", response_model=Link)
async def link_report(server: Server, name: str) -> Any:
    """An address for the report's HTML page, good for one request within a minute. A frame can send no token."""
    path, now = _file(server, name, "report.html"), time.monotonic()
    for expired in [ticket for ticket, (until, _) in server.tickets.items() if until < now]:
        del server.tickets[expired]
    ticket = secrets.token_urlsafe(24)
    server.tickets[ticket] = (now + _TICKET_SECONDS, path)
    return {"url": f"framed/{ticket}"}


@frames.get("/framed/{ticket}")
async def framed_report(server: Server, ticket: str) -> Response:
    until, path = server.tickets.pop(ticket, (0.0, None))
    if path is None or until < time.monotonic() or not path.is_file():
        raise Refusal(401, "This link has been used or has expired. Open the report again.")
    return Response(path.read_bytes(), media_type="text/html", headers=_FRAME_HEADERS)
