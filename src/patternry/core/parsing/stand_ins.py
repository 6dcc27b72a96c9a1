"""Stand-ins for what msgspec cannot read by itself: other libraries' bounds, and unions of several classes."""

from __future__ import annotations

import dataclasses
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints

import msgspec

_BOUNDS: dict[str, tuple[str, Callable[[Any, Any], object], str]] = {
    "gt": ("exclusiveMinimum", operator.gt, "a value >"),
    "ge": ("minimum", operator.ge, "a value >="),
    "lt": ("exclusiveMaximum", operator.lt, "a value <"),
    "le": ("maximum", operator.le, "a value <="),
    "multiple_of": ("multipleOf", lambda value, step: _is_multiple(value, step), "a multiple of"),
    "min_length": ("minLength", lambda value, least: len(value) >= least, "a length >="),
    "max_length": ("maxLength", lambda value, most: len(value) <= most, "a length <="),
    "pattern": ("pattern", lambda value, pattern: re.search(pattern, value), "text that matches"),
}


class StandIn(type):
    """A class that msgspec hands to its hooks. What they return for it is of the user's own type."""

    def __instancecheck__(cls, _value: object) -> bool:
        return True


class OneOf(StandIn):
    members: tuple[Any, ...]


class Bounded(StandIn):
    inner: Any
    bounds: list[tuple[str, Any]]
    description: str | None

    def check(cls, value: Any) -> None:
        for name, bound in cls.bounds if value is not None else ():
            _, holds, wanted = _BOUNDS[name]
            if not holds(value, bound):
                raise ValueError(f"Expected {wanted} {getattr(bound, 'pattern', bound)}")

    def describe(cls, schema: dict[str, Any]) -> dict[str, Any]:
        return cls._with_bounds(schema) | ({"description": cls.description} if cls.description else {})

    def _with_bounds(cls, schema: dict[str, Any]) -> dict[str, Any]:
        if "anyOf" in schema:
            return schema | {"anyOf": [cls._with_bounds(form) for form in schema["anyOf"]]}
        measure = {"array": "Items", "object": "Properties"}.get(str(schema.get("type")), "Length")
        bounds = {_BOUNDS[name][0].replace("Length", measure): getattr(b, "pattern", b) for name, b in cls.bounds}
        statable = {key: bound for key, bound in bounds.items() if isinstance(bound, int | float | str)}
        return schema if schema.get("type") == "null" else schema | statable


class Record(StandIn):
    """A dataclass, TypedDict or struct within a type that needs stand-ins. It is read as `twin`, then rebuilt."""

    original: type
    names: list[str]
    twin: type[msgspec.Struct]

    def rebuild(cls, twin: msgspec.Struct) -> object:
        given = dict(zip(cls.names, msgspec.structs.astuple(twin), strict=True))
        if issubclass(cls.original, dict):  # the keys that a TypedDict may lack
            return {name: value for name, value in given.items() if value is not msgspec.UNSET}
        return cls.original(**given)


def _is_multiple(value: Any, step: Any) -> bool:
    from fractions import Fraction

    return Fraction(str(value)) % Fraction(str(step)) == 0  # as written, since 0.3 % 0.1 is not 0


def is_pydantic_field(value: object) -> bool:
    return type(value).__name__ == "FieldInfo" and type(value).__module__.startswith("pydantic")


def _constraints(extras: Iterable[Any]) -> Iterator[Any]:
    for extra in extras:
        if is_pydantic_field(extra):
            yield from _constraints(extra.metadata)
        elif getattr(extra, "__is_annotated_types_grouped_metadata__", False):
            yield from _constraints(extra)
        elif type(extra).__module__.startswith(("annotated_types", "pydantic")):
            yield extra


def with_stand_ins(kind: Any, *, bounds: bool) -> Any:
    """`kind` itself, if msgspec understands all of it. Without `bounds`, those of other libraries are left out."""
    translation = _Translation(bounds)
    translated = translation.of(kind)
    return translated if translation.is_needed else kind


class _Translation:
    def __init__(self, bounds: bool) -> None:
        self.bounds = bounds
        self.records: dict[type, Record] = {}
        self.is_needed = False

    def of(self, kind: Any) -> Any:
        origin, parts = get_origin(kind), get_args(kind)
        if origin is None:
            return self._record(kind) if isinstance(kind, type) else kind
        if origin is Annotated:
            return self._annotated(Annotated[self.of(parts[0]), *parts[1:]], parts[1:])
        changed = parts if origin is Literal else tuple(map(self.of, parts))
        if origin in (Union, UnionType):
            self.is_needed |= not _is_readable(kind)
            union: Any = Union[changed]  # noqa: UP007
            is_native = (len(parts) == 2 and NoneType in parts) or (changed == parts and _is_readable(kind))
            return union if is_native else OneOf("OneOf", (), {"members": changed})
        return kind if changed == parts else origin[changed if len(changed) > 1 else changed[0]]

    def _annotated(self, kind: Any, extras: tuple[Any, ...]) -> Any:
        found = [(name, getattr(extra, name, None)) for extra in _constraints(extras) for name in _BOUNDS]
        bounds = [(name, bound) for name, bound in found if bound is not None]
        note = next((extra.description for extra in extras if is_pydantic_field(extra) and extra.description), None)
        if not self.bounds or not (bounds or note):
            return kind
        self.is_needed = True
        return Bounded("Bounded", (), {"inner": kind, "bounds": bounds, "description": note})

    def _record(self, kind: type) -> Any:
        if kind in self.records:
            return self.records[kind]
        declared = list(_fields_of(kind, self.bounds))
        if not declared or getattr(kind, "__parameters__", None):
            return kind
        slots = {f"field_{place}": name for place, (name, _, _) in enumerate(declared)}  # a key may be any text
        record = self.records[kind] = Record(kind.__name__, (), {"original": kind, "names": list(slots.values())})
        twin_name = f"{re.sub('[^A-Za-z0-9]', '_', kind.__name__)}_{len(self.records)}"  # its key in `$defs`
        fields = [(slot, self.of(hint), default) for slot, (_, hint, default) in zip(slots, declared, strict=True)]
        config = getattr(kind, "__struct_config__", None)
        kept = ("tag", "tag_field", "array_like", "forbid_unknown_fields") if config else ()
        options = {name: getattr(config, name) for name in kept}
        doc = None if (kind.__doc__ or "").startswith(f"{kind.__name__}(") else kind.__doc__
        record.twin = msgspec.defstruct(
            twin_name, fields, kw_only=True, rename=slots, namespace={"__doc__": doc}, **options
        )
        return record


def _is_readable(union: Any) -> bool:
    try:
        msgspec.inspect.type_info(union)
    except (TypeError, NameError):
        return False
    return True


def _fields_of(kind: Any, bounds: bool) -> Iterator[tuple[str, Any, Any]]:
    """Each field's name, type and default."""
    is_typed_dict = hasattr(kind, "__required_keys__")
    if not (is_typed_dict or dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct)):
        return
    try:
        hints = get_type_hints(kind, include_extras=True)
    except (NameError, TypeError):  # msgspec says so, if it cannot read them either
        return
    if is_typed_dict:
        for name, hint in hints.items():
            mark = get_origin(hint)
            is_required = mark is Required or (mark is not NotRequired and name in kind.__required_keys__)
            hint = get_args(hint)[0] if mark in (Required, NotRequired) else hint
            yield name, hint, msgspec.field() if is_required else msgspec.UNSET
    elif dataclasses.is_dataclass(kind):
        for field in (field for field in dataclasses.fields(kind) if field.init):
            if bounds and is_pydantic_field(field.default):
                yield field.name, *from_pydantic_field(hints[field.name], field.default)
            else:
                ways: dict[str, Any] = {"default": field.default, "default_factory": field.default_factory}
                given = {way: value for way, value in ways.items() if value is not dataclasses.MISSING}
                yield field.name, hints[field.name], msgspec.field(**given)
    else:
        for slot in msgspec.structs.fields(kind):
            ways = {"default": slot.default, "default_factory": slot.default_factory}
            yield slot.name, hints[slot.name], msgspec.field(name=slot.encode_name, **ways)


def from_pydantic_field(hint: Any, field: Any) -> tuple[Any, Any]:
    """The type and the default that `name: hint = Field(...)` means."""
    if field.is_required():
        return Annotated[hint, field], msgspec.field()
    return Annotated[hint, field], msgspec.field(default_factory=lambda: field.get_default(call_default_factory=True))
