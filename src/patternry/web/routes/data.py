"""Data files, to compare agents on."""

from __future__ import annotations

import asyncio
import base64
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from patternry.core.agents.options import check_run_id
from patternry.core.base.json_data import as_text
from patternry.core.base.text import clean
from patternry.core.journal.trace import Trace
from patternry.evals.data.collecting import record_of
from patternry.web.evaluating.data_files import cases_in
from patternry.web.guards import Refusal
from patternry.web.schemas import Body
from patternry.web.services import Server

router = APIRouter()

_SHOWN, _SHOWN_CHARACTERS = 3, 300
_BYTES = "application/octet-stream"
Column = Annotated[str | None, Query(max_length=200)]


class DataUpload(Body):
    content: Annotated[str, Field(description="In base64.")]


class CaseFromRun(Body):
    run_id: str
    answer: Annotated[str | None, Field(description="The one to expect. Default: the run's own.")] = None
    calls: Annotated[bool, Field(description="Also expect the run's tool calls.")] = False


class ShownCase(BaseModel):
    task: str
    answer: str


class DataFile(BaseModel):
    cases: int
    first: list[ShownCase] = []


@router.get("/data")
def list_data(server: Server) -> list[str]:
    return server.evaluations.data.names()


@router.put("/data/{name}", status_code=204)
def upload_data(server: Server, name: str, upload: DataUpload) -> None:
    """JSON Lines, JSON, CSV, TSV or xlsx. It replaces no other file."""
    try:
        content = base64.b64decode(upload.content, validate=True)
    except ValueError:
        raise Refusal(422, "content is not base64.") from None
    server.evaluations.data.upload(name, content)


@router.get("/data/{name}", response_model=DataFile)
def get_data(server: Server, name: str, task_column: Column = None, answer_column: Column = None) -> Any:
    """How it reads: its number of cases, and the start of the first few."""
    cases = cases_in(server.evaluations.data.path(name), task_column, answer_column)

    def start(value: object) -> str:
        return "" if value is None else clean(as_text(value)[:_SHOWN_CHARACTERS])

    return {
        "cases": len(cases),
        "first": [{"task": start(c.text), "answer": start(c.expected)} for c in cases[:_SHOWN]],
    }


@router.get("/data/{name}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def get_data_file(server: Server, name: str) -> Response:
    content = server.evaluations.data.path(name).read_bytes()
    return Response(content, media_type=_BYTES, headers={"content-disposition": "attachment"})


@router.delete("/data/{name}", status_code=204)
def delete_data(server: Server, name: str) -> None:
    """Reports keep their own copies."""
    server.evaluations.data.path(name).unlink(missing_ok=True)


@router.post("/data/{name}/cases", response_model=DataFile)
async def add_case(server: Server, name: str, case: CaseFromRun) -> Any:
    """Add a finished run to a CSV, TSV or JSON Lines file, or start a `.jsonl` file with it."""
    check_run_id(case.run_id)
    trace = Trace(await server.store.read(case.run_id), case.run_id)
    if not trace.past.end or trace.result.status == "waiting":
        raise Refusal(409, "This run has not finished.")
    if trace.past.task.images or trace.past.task.files:
        raise Refusal(409, "A data file cannot hold this task's attachments.")
    record = record_of(trace, with_calls=case.calls) | ({} if case.answer is None else {"answer": case.answer.strip()})
    if not record["answer"] and not case.calls:
        raise Refusal(422, "Give the answer to expect.")
    return {"cases": await asyncio.to_thread(server.evaluations.data.add_case, name, record)}
