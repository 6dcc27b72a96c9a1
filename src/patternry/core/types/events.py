"""What a run tells those who watch it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from patternry.core.types.result import Result


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that happened at `step`, a dotted path in the run's tree. More kinds may come: skip unknown ones.

    | kind | text | data |
    |---|---|---|
    | `agent_start` | the task | `pattern` |
    | `agent_end` | the answer | `status`, `reason`, `usage` |
    | `model_start` | | `model`, `role`; when live, `provider` and `address` |
    | `text` | a piece of the answer | `final` if only a model's fault can retract it; `tentative` if a call can too |
    | `aside` | a piece of working text, such as a plan or a critique | |
    | `retract` | | this step's pieces so far were not the answer after all |
    | `model_end` | the reply | `model`, `response_model`, `address`, `usage`, `finish`, `calls`; or `error` |
    | `tool_start` | | `tool`, `arguments`, `call_id` |
    | `tool_end` | the output | `tool`, `is_error` |
    | `waiting` | | `pending` |
    | `speak` | what an agent tells the user as it works | |
    | `message` | a message that was sent to the run, as it is taken in | |
    | `turn` | one message of a team | `speaker`, and maybe `to` |
    | `state` | | what `ctx.note` was given |
    | `notice`, `warning` | the message | |
    | `result` | | always last; see `result` |

    `replayed` marks steps that came from the journal.
    """

    kind: str
    run_id: str
    step: str = ""
    agent: str = ""
    text: str = ""
    data: dict[str, Any] = {}
    replayed: bool = False
    result: Result | None = None


Listener = Callable[[Event], None]
