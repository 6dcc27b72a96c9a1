"""The public interface, a line for each thing that a program may rely on. `make interface` saves it."""

import dataclasses
import importlib
import inspect
import pkgutil
import tempfile

import msgspec
from cyclopts import Parameter

import agent_patterns
from patternry import Agent, Context
from patternry.cli.app import _app
from patternry.core.agents.options import RunOptions
from patternry.core.types.tool import ToolOptions
from patternry.evals.comparing import CompareOptions
from patternry.evals.report import Candidate, Difference, ScoredRun
from patternry.evals.tuning.tuner import TuneOptions
from patternry.patterns import BUILT_IN
from patternry.tools.kit import Kit
from patternry.tools.naming import HOMES

MODULES = [
    "patternry",
    *(f"patternry.{name}" for name in ("tools", "models", "evals", "testing", "agentfile", "web", "cluster")),
]
OURS = ("patternry", "agent_patterns")


def parameters(name, function):
    try:
        listed = [p for p in inspect.signature(function).parameters.values() if p.name not in ("self", "cls")]
    except (TypeError, ValueError):
        return
    for place, p in enumerate(listed):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        position = f"{place}: " if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) else ""
        is_plain = isinstance(p.default, str | int | float | None)
        default = "" if p.default is p.empty else f"={p.default!r}" if is_plain else "=..."
        if not p.name.startswith("_"):
            yield f"{name}({position}{stars}{p.name}{default})"


def of_class(name, kind):
    is_pattern = issubclass(kind, Agent) and kind is not Agent
    common = {field.name for field in dataclasses.fields(Agent)} if is_pattern else set()
    has_constructor = dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct) or "__init__" in vars(kind)
    if has_constructor and kind is not Context:
        yield from (line for line in parameters(name, kind) if line.partition("(")[2].partition("=")[0] not in common)
    if is_pattern:
        yield from (f"{name} role {role}" for role in kind.roles)
        yield from (f"{name} prompt {step}" for step in kind.default_prompts)
    inherited = [
        base for base in kind.__mro__ if base.__module__.startswith(OURS) and not (is_pattern and base in Agent.__mro__)
    ]
    for member in {member for base in inherited for member in vars(base) if not member.startswith(("_", "test_"))}:
        value = inspect.getattr_static(kind, member)
        if isinstance(value, property):
            yield f"{name}.{member}"
        elif inspect.isroutine(value) and callable(getattr(kind, member)) and not (is_pattern and member == "solve"):
            yield f"{name}.{member}()"
            yield from parameters(f"{name}.{member}", getattr(kind, member))


def of_python():
    drop_in = [found.name for found in pkgutil.iter_modules(agent_patterns.__path__, "agent_patterns.") if found.ispkg]
    for module in map(importlib.import_module, [*MODULES, "agent_patterns", *(m for m in drop_in if "._" not in m)]):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            yield name
            if inspect.isclass(value):
                yield from of_class(name, value)
            elif inspect.isfunction(value):
                yield from parameters(name, value)
            elif isinstance(value, Kit):
                yield from parameters(name, type(value))
    for part in (Candidate, Difference, ScoredRun):
        yield from (f"report {part.__name__}.{name}" for name in part.__struct_fields__)
    for kind, options in {
        "run": RunOptions,
        "tool": ToolOptions,
        "compare": CompareOptions,
        "tune": TuneOptions,
    }.items():
        yield from (f"{kind} option {name}" for name in options.__annotations__)
    yield from (f"pattern {name}" for name in BUILT_IN)
    yield from (f"toolbox {name}" for name in HOMES)


def of_commands(app, name="patternry"):
    for word in app:
        if not word.startswith("-"):
            command = app[word]
            yield f"$ {name} {word}"
            if command.default_command:
                arguments = command.assemble_argument_collection(default_parameter=Parameter(negative=()))
                flags = (flag for argument in arguments for flag in argument.names)
                yield from (f"$ {name} {word} {flag}" for flag in flags if flag.startswith("-"))
            yield from of_commands(command, f"{name} {word}")


def of_routes():
    from patternry.web import create_app

    with tempfile.TemporaryDirectory() as folder:
        paths = create_app(store=f"{folder}/runs.db", token="a-long-enough-token").openapi()["paths"]
    for path, operations in paths.items():
        yield from (f"{method.upper()} {path}" for method in operations)


def interface():
    return sorted({*of_python(), *of_commands(_app()), *of_routes()})


if __name__ == "__main__":
    print("\n".join(interface()))
