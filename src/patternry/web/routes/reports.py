"""Starting `compare` and `optimize`, and the reports that they leave."""

from __future__ import annotations

import asyncio
import secrets
import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, Field

from patternry.evals.render.markup import in_theme
from patternry.web.agent_folder import NAME, Saving
from patternry.web.evaluating.orders import Kind, Order
from patternry.web.evaluating.reports import Report, reports_in
from patternry.web.guards import Refusal
from patternry.web.routes import data, spending
from patternry.web.schemas import AgentEntry, Body, Limits, Link
from patternry.web.services import Server

router = APIRouter(tags=["reports"])
router.include_router(data.router)
router.include_router(spending.router)
frames = APIRouter(include_in_schema=False)

_TICKET_SECONDS = 60
_FRAME_HEADERS = {
    "content-security-policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'",
    "cache-control": "no-store",
}


class Progress(BaseModel):
    stage: str
    done: int
    total: int | None
    spent: dict[str, Any]
    limits: dict[str, Any]


class ReportEntry(BaseModel):
    name: str
    kind: Kind
    title: str
    status: Annotated[str, Field(description="running, stopped, done, limit or failed.")]
    verdict: str
    recommended: str | None
    cases: int
    written: float
    has_page: bool
    can_save: bool
    progress: Annotated[Progress | None, Field(description="Of one that was started over HTTP.")] = None


class GoOn(Body):
    limits: Annotated[Limits | None, Field(description="They count what has been spent already.")] = None


class WinnerName(Body):
    name: Annotated[str, Field(pattern=f"^{NAME}$")]


def _report(server: Server, name: str) -> Report:
    if not (report := reports_in(server.home).get(name)) or not report.describe():
        raise Refusal(404, f"There is no report {name[:100]!r}.")
    return report


Named = Annotated[Report, Depends(_report)]


@router.get("/reports", response_model=list[ReportEntry])
def list_reports(server: Server) -> Any:
    """Newest first."""
    entries = filter(None, (report.describe() for report in reports_in(server.home).values()))
    return sorted(entries, key=lambda entry: entry["written"], reverse=True)


@router.post("/reports", response_model=ReportEntry, status_code=202)
async def start_report(server: Server, order: Order) -> Any:
    """Start comparing or optimising. It goes on in the background, and after a restart."""
    name = await server.evaluations.start(order)
    return await asyncio.to_thread(lambda: _report(server, name).describe())


@router.get("/reports/{name}", response_model=dict[str, Any])
def get_report(report: Named) -> Response:
    """As `patternry compare --json` or `patternry optimize --json` prints it."""
    if not report.data.is_file():
        raise Refusal(404, "This report is not written yet.")
    return Response(report.data.read_bytes(), media_type="application/json")


@router.get("/reports/{name}/status", response_model=ReportEntry)
def get_report_status(report: Named) -> Any:
    return report.describe()


@router.post("/reports/{name}/stop", status_code=204)
async def stop_report(server: Server, report: Named) -> None:
    """Finished runs are kept."""
    await server.evaluations.stop(report.folder)


@router.post("/reports/{name}/resume", status_code=204)
async def resume_report(server: Server, report: Named, body: GoOn) -> None:
    await server.evaluations.resume(report.folder, body.limits)


@router.post("/reports/{name}/winner", response_model=AgentEntry, status_code=201)
def save_winner(server: Server, report: Named, body: WinnerName) -> Any:
    """Save it as a new agent."""
    server.library.save(body.name, report.winner() | {"name": body.name}, Saving(overwrite=False))
    return server.library.describe(body.name)


@router.post("/reports/{name}/link", response_model=Link)
async def link_report(server: Server, report: Named) -> Any:
    """An address for the report's HTML page, good for one request within a minute. A frame can send no token."""
    if not report.page.is_file():
        raise Refusal(404, "This report has no page.")
    path, now = report.page, time.monotonic()
    for expired in [ticket for ticket, (until, _) in server.tickets.items() if until < now]:
        del server.tickets[expired]
    ticket = secrets.token_urlsafe(24)
    server.tickets[ticket] = (now + _TICKET_SECONDS, path)
    return {"url": f"framed/{ticket}"}


@frames.get("/framed/{ticket}")
async def framed_report(server: Server, ticket: str, theme: Literal["light", "dark", ""] = "") -> Response:
    until, path = server.tickets.pop(ticket, (0.0, None))
    if path is None or until < time.monotonic() or not path.is_file():
        raise Refusal(401, "This link has been used or has expired. Open the report again.")
    return Response(in_theme(path.read_bytes(), theme), media_type="text/html", headers=_FRAME_HEADERS)
