"""Every agent pattern, on one small runtime. Names are imported on first use, so that starting up stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING

from patternry.patterns import BUILT_IN

if TYPE_CHECKING:
    from patternry.core.agents.agent import Agent
    from patternry.core.agents.context import Context
    from patternry.core.agents.replay import afork, areplay, fork, replay
    from patternry.core.agents.sending import asend, send
    from patternry.core.agents.sessions import Session
    from patternry.core.base.errors import (
        ConfigError,
        Diverged,
        HookError,
        PatternryError,
        ReplyError,
        RunBusy,
        RunEnded,
        RunNotFound,
        StepError,
        StoreError,
        ToolError,
    )
    from patternry.core.journal.memory_store import MemoryStore
    from patternry.core.journal.store import Entry, Lease, Record, RunSummary, Store
    from patternry.core.runtime.registry import open_store
    from patternry.core.types.budget import Budget
    from patternry.core.types.conversation import Conversation
    from patternry.core.types.events import Event
    from patternry.core.types.hooks import Blocked, Hook, Quarantine, Redact, RunInfo
    from patternry.core.types.limits import Limits
    from patternry.core.types.messages import Document, Image, Message, Task, ToolCall
    from patternry.core.types.model import ContextOverflow, Model, ModelError, PolicyStop, Reply, Request
    from patternry.core.types.result import Approve, Deny, Escalation, Pending, Result
    from patternry.core.types.tool import Tool, ToolContext, tool
    from patternry.core.types.usage import Price, Usage
    from patternry.patterns.planning.llm_compiler import LLMCompiler
    from patternry.patterns.planning.plan_and_execute import PlanAndExecute
    from patternry.patterns.planning.rewoo import ReWOO
    from patternry.patterns.planning.storm import STORM
    from patternry.patterns.reasoning.code_act import CodeAct
    from patternry.patterns.reasoning.direct import Direct
    from patternry.patterns.reasoning.lats import LATS
    from patternry.patterns.reasoning.react import ReAct
    from patternry.patterns.reasoning.reflection import Reflection
    from patternry.patterns.reasoning.reflexion import Reflexion
    from patternry.patterns.reasoning.self_discover import SelfDiscover
    from patternry.patterns.review.review import Review
    from patternry.patterns.review.reviewed_plan import ReviewedPlan
    from patternry.patterns.teams.autonomous import Autonomous
    from patternry.patterns.teams.code_chat import CodeChat
    from patternry.patterns.teams.code_executor import CodeExecutor
    from patternry.patterns.teams.dialogue import Dialogue
    from patternry.patterns.teams.group_chat import GroupChat
    from patternry.patterns.teams.handoff import Handoff
    from patternry.patterns.teams.human import Human
    from patternry.patterns.teams.supervisor import Supervisor
    from patternry.patterns.workflows.cascade import Cascade
    from patternry.patterns.workflows.chain import Chain
    from patternry.patterns.workflows.checked import Checked
    from patternry.patterns.workflows.desk import Desk
    from patternry.patterns.workflows.fan_out import FanOut
    from patternry.patterns.workflows.orchestrator import Orchestrator
    from patternry.patterns.workflows.router import Router
    from patternry.patterns.workflows.vote import Vote

__version__ = "0.1.0"

__all__ = [
    "LATS",
    "STORM",
    "Agent",
    "Approve",
    "Autonomous",
    "Blocked",
    "Budget",
    "Cascade",
    "Chain",
    "Checked",
    "CodeAct",
    "CodeChat",
    "CodeExecutor",
    "ConfigError",
    "Context",
    "ContextOverflow",
    "Conversation",
    "Deny",
    "Desk",
    "Dialogue",
    "Direct",
    "Diverged",
    "Document",
    "Entry",
    "Escalation",
    "Event",
    "FanOut",
    "GroupChat",
    "Handoff",
    "Hook",
    "HookError",
    "Human",
    "Image",
    "LLMCompiler",
    "Lease",
    "Limits",
    "MemoryStore",
    "Message",
    "Model",
    "ModelError",
    "Orchestrator",
    "PatternryError",
    "Pending",
    "PlanAndExecute",
    "PolicyStop",
    "Price",
    "Quarantine",
    "ReAct",
    "ReWOO",
    "Record",
    "Redact",
    "Reflection",
    "Reflexion",
    "Reply",
    "ReplyError",
    "Request",
    "Result",
    "Review",
    "ReviewedPlan",
    "Router",
    "RunBusy",
    "RunEnded",
    "RunInfo",
    "RunNotFound",
    "RunSummary",
    "SelfDiscover",
    "Session",
    "StepError",
    "Store",
    "StoreError",
    "Supervisor",
    "Task",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "Usage",
    "Vote",
    "afork",
    "areplay",
    "asend",
    "fork",
    "open_store",
    "replay",
    "send",
    "tool",
]

_CORE = (
    "base.errors types.limits types.messages types.usage types.model types.result types.events types.tool "
    "types.conversation journal.store journal.memory_store runtime.registry agents.context agents.agent agents.replay "
    "types.hooks types.budget agents.sessions agents.sending"
)
_PATTERNS = {target.partition(":")[2]: target.partition(":")[0] for target in BUILT_IN.values()}

if not TYPE_CHECKING:  # a checker that saw it would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in __all__:
            homes = [_PATTERNS[name]] if name in _PATTERNS else [f"patternry.core.{home}" for home in _CORE.split()]
            for home in homes:
                if (value := getattr(import_module(home), name, None)) is not None:
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'patternry' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
