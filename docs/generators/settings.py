"""The settings page, from the fields and JSON schemas of the settings classes."""

import json
from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from generators.markdown import format_table, join_blocks
from shelfrank.config.settings import Settings
from shelfrank.config.training import TrainSettings
from shelfrank.titles.settings import TitleSettings

INTRODUCTION = """# Settings

Give settings in a YAML file, as `--set key=value`, or in Python as `overrides={"key": value}`.
The defaults below apply where the preset (`configs/`) has no value. An unknown key is an error.

A value after `--set` is YAML, except for `columns.*`, `files.separator` and `files.sheet`, which are taken as typed.
`null` removes the preset's entry, which drops an encoder or restores a default.
`NAME` is a name that you choose: a lower-case letter, then lower-case letters, digits, `_` or `-`.
`python docs/write_reference.py` generates this page from the code.
"""  # noqa: E501
HEADERS = ("Key", "Type", "Default", "Meaning")
BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPE_NAMES = {"boolean": "bool", "integer": "int", "number": "float", "string": "str"}


def render_page() -> str:
    blocks = [INTRODUCTION]
    for title, settings in (("Relevance", Settings), ("Titles", TitleSettings)):
        blocks += [f"## {title}", format_table(HEADERS, iterate_rows(settings))]
    return join_blocks(blocks)


def iterate_rows(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, ...]]:
    schemas = section.model_json_schema()["properties"]
    for name, field in section.model_fields.items():
        annotation, key = field.annotation, prefix + name
        description = _get_description(section, name)
        if get_origin(annotation) is dict and _is_section(get_args(annotation)[1]):
            if description:
                yield f"`{key}`", "mapping", "`{}`", description
            yield from iterate_rows(get_args(annotation)[1], f"{key}.NAME.")
        elif annotation is TrainSettings and prefix:  # its keys are listed under `train`
            default = json.dumps(field.default.model_dump(exclude_defaults=True))
            yield f"`{key}`", "mapping", f"`{default}`", description
        elif _is_section(annotation):
            yield from iterate_rows(annotation, f"{key}.")
        else:
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
            yield f"`{key}`", format_type(schemas[name]), default, description


def format_type(schema: dict[str, Any]) -> str:
    """Return the type and range that a JSON schema allows, such as `int ≥ 2`."""
    if "anyOf" in schema:
        return " or ".join(map(format_type, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return f"{'non-empty ' * ('minItems' in schema)}list[{format_type(schema['items'])}]"
    if schema["type"] == "object":
        return "mapping"
    bounds = [f"{symbol} {schema[key]}" for key, symbol in BOUND_SYMBOLS.items() if key in schema]
    return f"{TYPE_NAMES.get(schema['type'], schema['type'])} {' and '.join(bounds)}".strip()


def _is_section(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _get_description(section: type[BaseModel], name: str) -> str:
    """A subclass that changes only a field's default inherits its description."""
    fields = (getattr(class_, "model_fields", {}).get(name) for class_ in section.__mro__)
    return next((field.description for field in fields if field and field.description), "")
