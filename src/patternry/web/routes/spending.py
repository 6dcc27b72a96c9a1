"""What has been spent."""

from __future__ import annotations

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query

from patternry.core.agents.spending import add_up, day_of
from patternry.web.services import Server

router = APIRouter()


@router.get("/spending", response_model=dict[str, Any])
async def get_spending(server: Server, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Any:
    """As `patternry spend --json` prints it, for the last `days` in UTC, with the comparisons started here."""
    shown = [day_of(time.time() - 86_400 * ago) for ago in reversed(range(days))]
    spending = await add_up(server.store, shown[0])
    for folder, evaluation in server.evaluations.all().items():
        for stretch in evaluation.stretches:
            if stretch.day >= shown[0]:
                labels = {"day": stretch.day, "budget": stretch.budget}
                spending.add(stretch.spent, labels | dict.fromkeys(("agent", "model", "user"), f"({folder.name})"))
    return spending.to_dict() | {"days": shown}
