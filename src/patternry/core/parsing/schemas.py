"""Users' types as JSON Schemas, and data as those types. Dataclasses, TypedDicts, msgspec and pydantic all work."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import msgspec

from patternry.core.base.errors import ConfigError
from patternry.core.base.json_data import as_text
from patternry.core.base.text import shorten
from patternry.core.parsing.edition import AS_FIRST_EDITION, FIRST_EDITION_SCHEMAS, reading_as_first_edition
from patternry.core.parsing.fit import fields_of, keys_in, without_misplaced
from patternry.core.parsing.replies import Unreadable, json_values, labelled_parts, read_list, without_thinking
from patternry.core.parsing.stand_ins import Bounded, OneOf, Record, with_stand_ins

_WRAPPING = "`*\"' \n"
_with_stand_ins = lru_cache(maxsize=1024)(with_stand_ins)


def _is_pydantic(kind: object) -> bool:
    return "pydantic" in sys.modules and hasattr(kind, "model_validate")


def _inline(node: Any, definitions: dict[str, Any], within: tuple[str, ...], kept: set[str]) -> Any:
    """Replace references by what they name, since many servers and small models cannot follow them."""
    if isinstance(node, list):
        return [_inline(item, definitions, within, kept) for item in node]
    if not isinstance(node, dict):
        return node
    reference = node.get("$ref")
    if isinstance(reference, str):
        name = reference.rpartition("/")[2]
        if name in within:  # a recursive type has to stay a reference
            kept.add(name)
            return node
        node = definitions[name] | {key: value for key, value in node.items() if key != "$ref"}
        within = (*within, name)
    return {
        key: _inline(value, definitions, within, kept)
        for key, value in node.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "discriminator" and "mapping" in value)
    }


def schema_of(kind: Any, *, bounds: bool | None = None) -> dict[str, Any]:
    """The JSON Schema of a type. Treat it as read-only: it is shared."""
    bounds = not FIRST_EDITION_SCHEMAS.get() if bounds is None else bounds
    try:
        return _schema_of(_with_stand_ins(kind, bounds=bounds))
    except (TypeError, NameError) as error:
        raise ConfigError(
            f"{getattr(kind, '__name__', kind)} has no JSON form: {str(error).partition(' - ')[0]}. "
            "Use plain types, dataclasses, TypedDicts, or msgspec or pydantic models."
        ) from None


@lru_cache(maxsize=1024)
def _schema_of(kind: Any) -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    met: set[Record] = set()
    unions: list[list[dict[str, Any]]] = []

    def described(kind: Any) -> dict[str, Any]:
        schema = msgspec.json.schema(kind, schema_hook=describe)
        definitions.update(schema.pop("$defs", {}))
        return schema

    def describe(custom: type) -> dict[str, Any]:
        if isinstance(custom, Bounded):
            return custom.describe(described(custom.inner))
        if isinstance(custom, OneOf):
            forms = [described(member) for member in custom.members]
            unions.append(forms)
            return {"anyOf": forms}
        if isinstance(custom, Record):
            if custom not in met:
                met.add(custom)
                described(custom.twin)
            return {"$ref": f"#/$defs/{custom.twin.__name__}"}
        if _is_pydantic(custom):
            schema: dict[str, Any] = custom.model_json_schema()  # type: ignore[attr-defined]
            definitions.update(schema.pop("$defs", {}))
            return schema
        if hasattr(custom, "__fspath__"):
            return {"type": "string"}
        raise NotImplementedError

    kept: set[str] = set()
    flat: dict[str, Any] = _inline(described(kind), definitions, (), kept)
    for forms in unions:
        shapes = [form["properties"] for form in _inline(forms, definitions, (), set()) if "properties" in form]
        if any(shapes.count(shape) > 1 for shape in shapes):
            raise TypeError("two members of a union have the same fields, and need a Literal field to tell them apart")
    return flat | {"$defs": definitions} if kept else flat


def convert(data: object, kind: Any) -> Any:
    """Plain data as `kind`, reading "3" as 3 where a number is due. Raises `Unreadable` with what is wrong."""
    return _convert(data, _with_stand_ins(kind, bounds=not AS_FIRST_EDITION.get()))


def _convert(data: object, kind: Any, *, strict: bool = False) -> Any:
    try:
        return msgspec.convert(data, kind, strict=strict, dec_hook=partial(_from_data, strict=strict))
    except msgspec.ValidationError as error:
        raise Unreadable(str(error)) from None


def _from_data(kind: type, data: object, *, strict: bool) -> object:
    if isinstance(kind, Bounded):
        kind.check(value := _convert(data, kind.inner, strict=strict))
        return value
    if isinstance(kind, Record):
        return kind.rebuild(_convert(data, kind.twin, strict=strict))
    if isinstance(kind, OneOf):
        return _one_of(data, kind.members)
    if _is_pydantic(kind):
        return kind.model_validate(data)  # type: ignore[attr-defined]
    if hasattr(kind, "__fspath__") and isinstance(data, str):
        return kind(data)
    if kind is object:
        return data
    raise TypeError(f"cannot read a {kind.__name__}")


def _one_of(data: object, members: tuple[Any, ...]) -> object:
    """The member that drops no key which another knows. Of several, the one that needs the fewest defaults."""
    fields = {member: fields_of(_schema_of(member)) for member in members}
    meant = keys_in(data) & set().union(*fields.values())
    problems: dict[Any, str] = {}
    for strict in (False,) if meant else (True, False):  # "7" is text, if text is allowed
        fitting: dict[int, list[object]] = {}
        for member in (member for member in members if meant <= fields[member] or not fields[member]):
            try:
                value = _convert(data, member, strict=strict)
            except Unreadable as error:
                problems[member] = str(error)
            else:
                fitting.setdefault(len(fields[member] - meant) if fields[member] else sys.maxsize, []).append(value)
        if fitting:
            best = fitting[min(fitting)]
            if len(best) > 1 and (meant or isinstance(data, dict)):
                raise ValueError("It fits more than one of the allowed forms, so give every field of one")
            return best[0]
    raise ValueError("; or ".join(problems.values()) or "It mixes the fields of several forms, so give those of one")


def read_value(text: str, kind: Any, *, first_edition: bool = False) -> Any:
    """A reply as `kind`: from JSON, else from lines labelled with the type's field names."""
    text = without_thinking(text).strip()
    if kind is str:
        return text
    is_old = first_edition or AS_FIRST_EDITION.get()
    with reading_as_first_edition(is_old):
        return _only(_values_in(text, kind, schema_of(kind, bounds=not is_old)))


def _only(readings: Iterable[tuple[object, Any]]) -> Any:
    """The one value among `readings`, each of which is the data that was written and what it gave."""
    readings = iter(readings)
    data, value = next(readings)
    for other_data, other in () if AS_FIRST_EDITION.get() else readings:
        if other_data != data and other != value:
            both = " and ".join(shorten(as_text(each), 100) for each in (data, other_data))
            raise Unreadable(f"it holds both {both}, so give one value and nothing else")
    return value


def _values_in(text: str, kind: Any, schema: dict[str, Any]) -> Iterator[tuple[object, Any]]:
    problem, found, rivals = None, [], list[Unreadable]()
    for data in json_values(text):
        try:
            value = _from_json(data, kind, schema)
        except Unreadable as error:
            problem = problem or error
            rivals += [error] if keys_in(data) & fields_of(schema) else []
        else:
            found.append(data)
            yield data, value
    if found and rivals:  # the one that fits may only be an example
        raise rivals[0]
    if found and (rest := re.search(r'\{\s*"(\w+)"\s*:[^{}]*\Z', text[-2000:])) and rest[1] in fields_of(schema):
        raise Unreadable("its last value is cut off")
    # A citation such as [1], a box to tick or a pair of braces may stand beside a value that is written as prose.
    if found and not re.fullmatch(r"\[\d{0,3}\]|\{\}", as_text(found[0])):
        return
    if found and found[0] and len(set(re.findall(r"\d+", text))) > 1:
        raise Unreadable(f"{found[0]} may be a citation, so give the list and nothing else")
    try:
        data = _from_prose(text, schema)
        yield data, convert(data, kind)
    except Unreadable as error:
        if not found:
            raise problem or error from None


def _from_json(data: object, kind: Any, schema: dict[str, Any]) -> Any:
    """APIs that only return objects wrap other types in one, and models wrap objects too."""
    try:
        return _without_loss(data, kind, schema)
    except Unreadable:
        if isinstance(data, dict) and len(data) == 1:
            ((key, inner),) = data.items()
            is_wrapper = key not in fields_of(schema) and bool(keys_in(inner) & fields_of(schema))
            if "properties" not in schema or (is_wrapper and not AS_FIRST_EDITION.get()):
                with suppress(Unreadable):
                    return _without_loss(inner, kind, schema)
        raise


def _without_loss(data: object, kind: Any, schema: dict[str, Any]) -> Any:
    value, misplaced = convert(data, kind), list[str]()
    rest = data if AS_FIRST_EDITION.get() else without_misplaced(data, schema, misplaced)
    if misplaced and not _is_used(data, rest, value, kind):
        raise Unreadable(f"`{misplaced[0]}` is not a field, so use the schema's own names and nesting")
    return value


def _is_used(data: object, rest: object, value: object, kind: Any) -> bool:
    """Whether what `data` has beyond `rest` reached `value`, as it does through a pydantic alias."""
    try:
        return bool(convert(rest, kind) != value and convert(data, kind) == value)
    except Unreadable:
        return True


def _from_prose(text: str, schema: dict[str, Any]) -> object:
    if schema.get("type") == "array":
        return read_list(text)
    if schema.get("type") != "object":
        return _scalar(text.removeprefix("```json"), schema)
    properties = schema.get("properties", {})
    fields: dict[str, list[object]] = {}
    for name, value, _ in labelled_parts(text, properties) if properties else ():
        if name not in fields or not AS_FIRST_EDITION.get():
            fields.setdefault(name, []).append(_field(value, properties[name]))
    if not fields:
        raise Unreadable("it holds no complete JSON object")
    return {name: _only((value, value) for value in values) for name, values in fields.items()}


def _scalar(text: str, schema: dict[str, Any]) -> object:
    if AS_FIRST_EDITION.get():
        bare = text.strip(f"{_WRAPPING}.")
    else:
        bare = text.lstrip(_WRAPPING).rstrip(f"{_WRAPPING}.")
        forms = [form.get("type") for form in schema.get("anyOf", [schema])]
        if "number" in forms and re.fullmatch(r"[-+]?(?:nan|inf|infinity)", bare, re.I) and "string" not in forms:
            raise Unreadable(f"{bare} is not a number")
        bare = re.sub(r"^(-?)(?=\.\d+$)", r"\g<1>0", bare) if "number" in forms else bare
    if "enum" in schema:
        return next((option for option in schema["enum"] if str(option).casefold() == bare.casefold()), bare)
    return None if bare == "null" else bare


def _field(text: str, schema: dict[str, Any]) -> object:
    if schema.get("type") in ("array", "object") and text.startswith(("[", "{")):
        return _only((value, value) for value in list(json_values(text)) or [text])
    is_text = any(form.get("type") == "string" and "enum" not in form for form in schema.get("anyOf", [schema]))
    return text if is_text else _from_prose(text, schema)
