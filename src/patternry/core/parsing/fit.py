"""How well data fits a schema whose references are inlined. A type's defaults can hide that it fits badly."""

from __future__ import annotations

from typing import Any

Schema = dict[str, Any]


def _forms(schema: Schema) -> list[Schema]:
    return [form for option in schema["anyOf"] for form in _forms(option)] if "anyOf" in schema else [schema]


def fields_of(schema: Schema) -> set[str]:
    """The keys that an object of this schema has, or the objects in a list of it."""
    forms = _forms(schema)
    items = (fields_of(form["items"]) for form in forms if isinstance(form.get("items"), dict))
    return {name for form in forms for name in form.get("properties", ())}.union(*items)


def keys_in(data: object) -> set[str]:
    """The keys that hold something in an object, or in a list's objects."""
    if isinstance(data, list):
        return set().union(*map(keys_in, data))
    return {key for key, value in data.items() if value is not None} if isinstance(data, dict) else set()


def _fold(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def without_misplaced(data: Any, schema: Schema, found: list[str]) -> Any:
    """`data` without the unknown keys that seem to hold what a field lacks. They are added to `found`.

    Such a key is a field's name spelt otherwise, wraps the fields, or stands in an object that has none of them.
    """
    forms = _forms(schema)
    if isinstance(data, list):
        items = {"anyOf": [form["items"] for form in forms if isinstance(form.get("items"), dict)]}
        return [without_misplaced(item, items, found) for item in data] if items["anyOf"] else data
    objects = [form for form in forms if form.get("type") == "object"]
    if not isinstance(data, dict) or not objects:
        return data
    form = max(objects, key=lambda form: len(data.keys() & form.get("properties", ())))
    fields, others = form.get("properties", {}), form.get("additionalProperties")
    lacking = {_fold(name) for name in fields if name not in data}
    kept = {}
    for key, value in data.items():
        if key in fields or isinstance(others, dict):
            kept[key] = without_misplaced(value, fields.get(key, others), found)
        elif lacking and (len(lacking) == len(fields) or lacking & {*map(_fold, (key, *keys_in(value)))}):
            found.append(key)
        else:
            kept[key] = value
    return kept
