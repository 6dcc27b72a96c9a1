"""A tool's approval rule. One that cannot have seen the call that it judges never allows it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from patternry.core.base.errors import ConfigError, HookError, ToolError, unknown_name
from patternry.core.base.threads import invoke, invoke_inline
from patternry.core.runtime.frame import Frame
from patternry.core.types.messages import ToolCall
from patternry.core.types.tool import Tool, ToolContext


class _Arguments(dict[str, Any]):
    """All of a call's arguments. It notices whether a rule reads it as a dict, or takes it for one argument."""

    was_read = was_mistaken = False
    lacked: tuple[str, ...] = ()
    context: ToolContext

    def __getattr__(self, name: str) -> Any:
        """A lambda cannot say that its one parameter is the context."""
        if name not in ("deps", "run_id", "session", "user", "workspace"):
            raise AttributeError(f"'dict' object has no attribute {name!r}")
        self.was_read = True
        return getattr(self.context, name)

    def get(self, name: Any, default: Any = None) -> Any:
        self.was_read = True
        self.lacked += () if super().__contains__(name) else (str(name),)
        return super().get(name, default)

    def __contains__(self, name: object) -> bool:
        found = super().__contains__(name)
        self.was_read |= found
        self.was_mistaken |= not found
        return found


def _noting(flag: str, method: str) -> Callable[..., Any]:
    def noted(self: _Arguments, *args: Any) -> Any:
        setattr(self, flag, True)
        return getattr(dict, method)(self, *args)

    return noted


for _method in ("__getitem__", "pop", "items", "keys", "values", "copy"):
    setattr(_Arguments, _method, _noting("was_read", _method))
for _method in ("__eq__", "__ne__", "__iter__", "__len__"):
    setattr(_Arguments, _method, _noting("was_mistaken", _method))


async def needs_approval(frame: Frame, tool: Tool, arguments: Mapping[str, Any], context: ToolContext) -> bool:
    """A rule names the arguments that it wants, or has one parameter of another name for all of them as a dict."""
    if isinstance(tool.approval, bool):
        return tool.approval
    values, known = with_defaults(tool, arguments), [*tool.parameters.get("properties", {})]
    wanted, whole = inspect.signature(tool.approval).parameters, _Arguments(values)
    strays, whole.context = [name for name in wanted if name not in values and name not in known], context
    named = ("context", "ctx", tool.context_parameter) if len(wanted) > 1 else ()
    contexts = {name: context for name in strays if name in named or "ToolContext" in str(wanted[name].annotation)}
    values, strays = values | contexts, [name for name in strays if name not in contexts]
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values()):
        given, strays = values, []
    elif len(wanted) == len(strays) == 1:
        given = {strays[0]: whole}
        whole.was_read = any(word in str(wanted[strays[0]].annotation).lower() for word in ("dict", "mapping"))
    else:
        given = {name: values[name] for name in wanted if name in values}
    about = f"The approval rule of {tool.name!r}"
    try:
        ruling = await (invoke_inline if tool.inline else invoke)(tool.approval, **given)
    except Exception as error:
        hint = "" if whole.was_read and not isinstance(error, TypeError) else _misspelling(strays, known)
        raise ConfigError(f"{about} raised {error!r}, so the call did not run. {hint}".rstrip()) from error
    if not isinstance(ruling, bool) and ruling not in ("allow", "deny", "ask"):
        raise ConfigError(f'{about} returned {ruling!r}, not "allow", "deny" or "ask".')
    misspelt = [name for name in strays if whole.was_mistaken or get_close_matches(name, set(known) - set(wanted))]
    if misspelt and values and not whole.was_read:
        if ruling in (False, "allow"):
            raise ConfigError(
                f"{about} cannot have judged the call, so it did not run. {_misspelling(misspelt, known)}"
            )
        frame.warn(f"{about} does not see what it asks for. {_misspelling(misspelt, known)}")
    # These may be meant: one rule can serve several tools. A parameter with a real default is the rule's own setting.
    lacked = [*whole.lacked, *(name for name in strays if name not in given and not wanted[name].default)]
    if lacked and ruling in (False, "allow") and tool.parameters.get("additionalProperties") is False:
        if near := [name for name in lacked if name not in known and get_close_matches(name, known, cutoff=0.8)]:
            raise ConfigError(f"{about} cannot have judged the call, so it did not run. {_misspelling(near, known)}")
        if unknown := [name for name in lacked if name not in known]:
            frame.warn(f"{about} allowed a call without seeing what it asks for. {_misspelling(unknown, known)}")
    if ruling == "deny":
        raise ToolError("This call is not allowed by the rules, so it did not run.")
    return ruling in (True, "ask")


async def quarantine_reason(frame: Frame, tool: Tool, call: ToolCall) -> str:
    """Why this call needs approval although its tool does not ask for it. An agent's calls are judged one by one."""
    sources = frame.run.untrusted
    may_write = tool.read_only is False if tool.agent else not tool.read_only
    if not sources or not (tool.outbound or may_write):
        return ""
    for quarantine in frame.hooks.quarantines:
        try:
            is_exempt = quarantine.allow and await invoke(quarantine.allow, call, frame.info)
        except Exception as error:
            raise HookError(f"Quarantine's rule raised {error!r}, so the call to {tool.name} did not run.") from error
        if is_exempt is not True:
            return f"Untrusted text from {', '.join(sources)} has been read, and may have prompted this call."
    return ""


def _misspelling(strays: Iterable[str], known: list[str]) -> str:
    return " ".join(unknown_name("parameter", name, known, cutoff=0) for name in strays)


def with_defaults(tool: Tool, arguments: Mapping[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(tool.function).parameters.values()
    return {**{p.name: p.default for p in parameters if p.default is not p.empty}, **arguments}
