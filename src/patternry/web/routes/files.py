"""The files in a run's workspace."""

from __future__ import annotations

import asyncio
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from patternry.core.base.errors import ToolError
from patternry.tools.workspace import Workspace
from patternry.web.guards import Refusal
from patternry.web.schemas import Files
from patternry.web.services import RunId, Server

router = APIRouter(tags=["files"])

MAX_LISTED = 1000
MAX_FILE = 50_000_000
_BYTES = "application/octet-stream"


@router.get("/runs/{run_id:path}/files", response_model=Files)
async def list_files(server: Server, run_id: RunId) -> Any:
    """Up to 1,000 files, shallow ones first. Hidden files are left out."""
    folder = (await server.views.open(run_id)).workspace
    if folder is None:
        return {"files": [], "more": False}
    try:
        found = await asyncio.to_thread(lambda: list(islice(Workspace(folder).walk(), MAX_LISTED + 1)))
    except ToolError:  # the folder has gone, or is on another machine
        found = []
    files = [
        {"path": path.encode(errors="replace").decode(), "bytes": status.st_size, "modified": status.st_mtime}
        for path, status in found[:MAX_LISTED]
    ]
    return {"files": files, "more": len(found) > MAX_LISTED}


@router.get("/runs/{run_id:path}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
async def get_file(server: Server, run_id: RunId, path: Annotated[str, Query(max_length=1024)]) -> Response:
    """One file of up to 50 MB, always as a download."""
    folder = (await server.views.open(run_id)).workspace
    if folder is None:
        raise Refusal(404, "This run has no workspace.")
    workspace = Workspace(folder)
    try:
        if any(part.startswith(".") for part in workspace.locate(path).parts):
            raise Refusal(404, "Hidden files are not served: they often hold keys.")
        content = await asyncio.to_thread(workspace.read, path, MAX_FILE)
    except ToolError as error:
        raise Refusal(404, str(error)) from None
    return Response(content, media_type=_BYTES, headers={"content-disposition": "attachment"})
