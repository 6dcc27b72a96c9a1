"""Whether a tool call may start: its limits, its approval, and whether it is a second try at an earlier one."""

from __future__ import annotations

import inspect
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from patternry.core.base.errors import PatternryError, ToolError
from patternry.core.base.json_data import detached, fingerprint, plain
from patternry.core.base.threads import invoke
from patternry.core.journal.doubts import idempotency_key
from patternry.core.journal.store import Record
from patternry.core.runtime.frame import Frame
from patternry.core.runtime.hooks import Hooks
from patternry.core.steps.approval import decide, missing_deps, wrong_edit
from patternry.core.steps.approval_rule import needs_approval, quarantine_reason, with_defaults
from patternry.core.steps.file_change import change_of, diff_of
from patternry.core.types.messages import ToolCall
from patternry.core.types.signals import Paused
from patternry.core.types.tool import FileChange, Tool, ToolContext


class Admission:
    """`record` is the call's latest. `admit` may change `call`, to the arguments that a person gave."""

    def __init__(self, frame: Frame, key: str, digest: str, call: ToolCall, record: Record | None) -> None:
        self.frame, self.run, self.journal = frame, frame.run, frame.journal
        self.key, self.digest, self.call = key, digest, call
        self._earlier = record.data if record else {}
        self._asked = record if record and record.kind == "question" else None
        self._follows_a_pause = False
        self.attempts: int = self._earlier.get("attempt", 0)
        self.retries: str | None = self._earlier.get("retries")
        self.is_edited = "edited" in self._earlier
        if self.is_edited:
            self.call = replace(call, arguments=self._earlier["edited"])

    @property
    def idempotency_key(self) -> str:
        return self.retries or idempotency_key(self.run.id, self.key, self.digest)

    @property
    def attempt(self) -> dict[str, Any]:
        """What the call's next record has to pass on."""
        edited = {"edited": self.call.arguments} if self.is_edited else {}
        return {"attempt": self.attempts, **({"retries": self.retries} if self.retries else {}), **edited}

    def context(self) -> ToolContext:
        run = self.run
        return ToolContext(
            deps=run.deps,
            run_id=run.id,
            idempotency_key=self.idempotency_key,
            find_workspace=lambda: self.frame.workspace,
            session=run.session,
            user=run.user,
            store=run.store if run.is_stored else None,
            untrusted=[*run.untrusted],
        )

    def require_unchanged(self, tool: Tool | None) -> None:
        """A person was asked about this call, or it has begun. It must not go to what has become another tool."""
        if not self._asked and not self.attempts:
            return
        if (
            self._asked
            and (made := self.run.decisions.get(self._asked.data["pending"]["id"]))
            and made["value"] is not True
        ):
            raise _denial(made, is_interrupted=self._asked.data["pending"]["interrupted"])
        name = self.call.name
        if tool is None:
            raise self._outdated(f"a call to {name!r} is pending, but that tool is gone")
        was = self._earlier.get("parameters", tool.parameters)
        changed = _changed_parameters(was, plain(tool.parameters)) if was is not tool.parameters else ""
        try:
            tool.validate(detached(self.call.arguments))
        except ValueError as problem:
            changed = changed or str(problem)
        if changed:
            raise self._outdated(f"the parameters of {name!r} have changed ({changed})")

    def _outdated(self, change: str) -> PatternryError:
        if not self._asked:
            return self.journal.diverge(self.key, change)
        self.run.outdated_requests.add(self._asked.data["pending"]["id"])
        advice = "Put the tool back as it was, or deny the call. No decision has been used."
        return self.journal.diverge(self.key, change, advice)

    async def admit(self, tool: Tool, arguments: dict[str, Any], ahead: BaseException | None) -> dict[str, Any]:
        """Returns the function's arguments. `ahead` is what stopped a call that this one has to follow."""
        if ahead and not isinstance(ahead, Paused):
            raise ahead
        asked, budget = self._asked, self.frame.budget
        self.retries = self.retries if self.attempts else self._doubt_about(tool, arguments)
        budget.check_time()
        if not self.attempts and not asked:
            _refuse(budget.check_tool(tool.name))  # nobody should approve a call that a limit would refuse
            _refuse(self._round_a_cap(tool))
            if _judges_calls(self.frame.hooks):
                self._refuse_stand_in(tool, "a hook")
        must_ask = bool(asked or ((self.attempts or self.retries) and (tool.approval or tool.once)))
        if asked and asked.seq < self.journal.past.forked_at:
            asked = None  # an approval in the original run is no licence to run the call in a fork
        self._follows_a_pause = bool(ahead)
        must_ask = must_ask or (tool.approval and await self._ruling(tool, arguments))
        reason = await quarantine_reason(self.frame, tool, self.call) if self.run.untrusted and not asked else ""
        if must_ask or reason:
            if not self.attempts and not self._asked and self.run.approve and not _is_ours(self.run.approve):
                self._refuse_stand_in(tool, "an approve callback")
            arguments = await self._approved(tool, arguments, asked, reason)
        if ahead:
            raise Paused  # only now, so that the requests of one turn surface together
        self.journal.go_live(self.key, f"a call to {tool.name!r}")
        if self.run.lacks_deps and _uses_deps(tool):
            raise missing_deps(tool.name)
        if not self.attempts:
            for shared in self.run.shared:
                _refuse(await shared.charge_tool(tool.name))
            _refuse(budget.check_tool(tool.name))  # siblings may have used it up while a person was deciding
            budget.charge_tool(self.frame.label, tool.name)
        return arguments

    async def _approved(
        self, tool: Tool, arguments: dict[str, Any], asked: Record | None, reason: str
    ) -> dict[str, Any]:
        is_interrupted = bool(self.attempts or self.retries)
        question = {"digest": self.digest, "tool": tool.name, **self.attempt, "parameters": plain(tool.parameters)}
        question |= {"needs_deps": True} if self.journal.fact("deps") is not None and _uses_deps(tool) else {}
        about = {"tool": tool.name, "arguments": plain(self.call.arguments), "interrupted": is_interrupted}
        about["defaults"] = self.frame.hooks.scrub(_defaults(tool, self.call.arguments, arguments))
        if tool._change and not asked:
            about["diff"] = await invoke(diff_of, await self._change(tool, arguments), self.frame.hooks)
        made = await decide(self.frame, self.key, asked, question, about | {"reason": reason})
        if made["value"] is not True:
            raise _denial(made, is_interrupted=is_interrupted)
        if made.get("arguments", self.call.arguments) == self.call.arguments:
            return arguments
        try:
            arguments = tool.validate(detached(made["arguments"]))
        except ValueError as problem:
            request = asked.data if asked else self.journal.fact("question", self.key) or {}
            self.journal.write("decision", request["pending"]["id"], {"withdrawn": True})
            raise wrong_edit(tool.name, problem) from None
        self.call, self.is_edited = replace(self.call, arguments=made["arguments"]), True
        await self._ruling(tool, arguments)  # a rule's denial binds a person too
        self.retries = self.retries or self._doubt_about(tool, arguments)
        return arguments

    async def _ruling(self, tool: Tool, arguments: dict[str, Any]) -> bool:
        """A rule that was written for whole files also gets the `content` that an edit would leave."""
        if callable(tool.approval) and tool._change and "content" not in arguments:
            arguments = arguments | {"content": (await self._change(tool, arguments)).after}
        return await needs_approval(self.frame, tool, arguments, self.context())

    async def _change(self, tool: Tool, arguments: dict[str, Any]) -> FileChange:
        try:
            return await change_of(tool, arguments, self.context())
        except ToolError:
            if self._follows_a_pause:  # the call that waits ahead of it may write what it edits
                raise Paused from None
            raise

    def _round_a_cap(self, tool: Tool) -> str | None:
        if tool._stands_for:
            other, caps = tool._stands_for.name, [node.limits.per_tool for node in self.frame.budget.chain]
            if any(other in cap and tool.name not in cap for cap in caps):
                return f"{tool.name} cannot be used while {other} has a limit. Use {other}."
        return None

    def _refuse_stand_in(self, tool: Tool, guard: str) -> None:
        """A program's own code may guard writing by the name of the tool that this one stands for."""
        if tool._stands_for:
            other = tool._stands_for.name
            advice = f'If it checks {tool.name} too, add files["{tool.name}"] to the tools, with the same settings.'
            self.frame.warn(f"{tool.name} was refused, since {guard} may check only {other}. {advice}", topic=tool.name)
            raise ToolError(f"{tool.name} cannot be used here. Use {other}.")

    def _doubt_about(self, tool: Tool, arguments: dict[str, Any]) -> str | None:
        """The key of an earlier call of unknown outcome that gave the function these same values."""
        for key, doubt in self.run.doubts.items():
            with suppress(ValueError):
                if doubt.tool == tool.name and not tool.read_only:
                    theirs = with_defaults(tool, tool.validate(detached(doubt.arguments)))
                    if fingerprint(theirs) == fingerprint(with_defaults(tool, arguments)):
                        return key
        return None


def _defaults(tool: Tool, written: dict[str, Any], validated: dict[str, Any]) -> Any:
    """What the function will get for each argument that the model left out, or gave as null to leave it out."""
    forms = tool.parameters.get("properties", {})
    declared = {name: form["default"] for name, form in forms.items() if isinstance(form, dict) and "default" in form}
    values = declared | with_defaults(tool, validated)
    unset = (name for name in forms if name in values and written.get(name) is None)
    return plain({name: values[name] for name in unset if name not in written or values[name] is not None})


def _refuse(refusal: str | None) -> None:
    if refusal:
        raise ToolError(refusal)


def _denial(made: dict[str, Any], *, is_interrupted: bool) -> ToolError:
    outcome = (
        "This call was cut off and may or may not have taken effect. A person denied running it again."
        if is_interrupted
        else "A person denied this call, so it did not run."
    )
    return ToolError(f"{outcome} Reason: {made['value']}" if made["value"] else outcome)


def _judges_calls(hooks: Hooks) -> bool:
    return bool(hooks.points & {"before_tool", "after_tool"}) or any(each.allow for each in hooks.quarantines)


def _is_ours(function: object) -> bool:
    return str(getattr(function, "__module__", "")).startswith("patternry.")


def _uses_deps(tool: Tool) -> bool:
    """A function that takes its context, and names no other part of it, may be passing it on."""
    if not tool.context_parameter or _is_ours(tool.function):
        return False
    code = getattr(inspect.unwrap(tool.function), "__code__", None)
    names = set(code.co_names if code else ())
    return "deps" in names or names.isdisjoint({"idempotency_key", "workspace", "run_id", "user", "session"})


def _changed_parameters(was: dict[str, Any], now: dict[str, Any]) -> str:
    def forms(schema: dict[str, Any]) -> dict[str, Any]:
        required = schema.get("required", ())
        return {name: (_meaning(form), name in required) for name, form in schema.get("properties", {}).items()}

    old, new = forms(was), forms(now)
    return ", ".join(name for name in old | new if old.get(name) != new.get(name))


def _meaning(schema: Any) -> Any:
    """Without the words that only explain it."""
    if isinstance(schema, dict):
        return {k: _meaning(v) for k, v in schema.items() if not (k == "description" and isinstance(v, str))}
    return list(map(_meaning, schema)) if isinstance(schema, list) else schema
