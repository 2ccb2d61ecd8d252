"""The Python reference, from the signatures and Google-style docstrings of `shelfrank.__all__`."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from textwrap import dedent
from typing import Any

import shelfrank
from generators.markdown import format_table, join_blocks

INTRODUCTION = """# Python reference

Import these names from `shelfrank`. Other modules and members are internal, and may change in any release.
`Overrides` is a dict of dotted [settings keys](settings.md), or a list of `key=value` strings.
`python docs/write_reference.py` generates this page from the docstrings.
"""  # noqa: E501
# The other members of these classes are called by other packages of shelfrank, not by users.
PUBLIC_MEMBERS = {
    "RelevanceModel": ("load", "predict", "rank"),
    "TitleModel": ("train", "load", "labels", "predict", "probabilities", "embed"),
}
TABLE_HEADERS = {
    "Args": ("Parameter", "Meaning"),
    "Attributes": ("Attribute", "Meaning"),
    "Raises": ("Raises", "When"),
}
MAX_SIGNATURE_WIDTH = 80


def render_page() -> str:
    exports = {name: getattr(shelfrank, name) for name in shelfrank.__all__}
    errors = [v for v in exports.values() if inspect.isclass(v) and issubclass(v, Exception)]
    blocks = [INTRODUCTION]
    for name, value in exports.items():
        if inspect.isfunction(value):
            blocks += [f"## {name}", *render_function(f"shelfrank.{name}", value)]
    for value in exports.values():
        if inspect.isclass(value) and value not in errors:
            blocks += render_class(value)
    rows = [
        (f"`{error.__name__}`", f"`{error.__base__.__name__}`", error.__doc__)
        for error in sorted(errors, key=lambda error: len(error.__mro__))
    ]
    return join_blocks([*blocks, "## Errors", format_table(("Class", "Base", "Meaning"), rows)])


def render_class(class_: type) -> Iterator[str]:
    yield f"## {class_.__name__}"
    yield from render_docstring(class_)
    members = vars(class_)
    names = PUBLIC_MEMBERS.get(class_.__name__) or [n for n in members if not n.startswith("_")]
    properties = [name for name in names if isinstance(members[name], property | cached_property)]
    if properties:
        rows = [_describe_property(name, members[name]) for name in properties]
        yield format_table(("Property", "Type", "Meaning"), rows)
    for name in names:
        if name not in properties:
            qualified_name = f"{class_.__name__}.{name}"
            yield f"### {qualified_name}"
            yield from render_function(qualified_name, getattr(class_, name))


def render_function(name: str, function: Callable[..., Any]) -> Iterator[str]:
    signature = inspect.signature(function)
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    text = signature.replace(parameters=parameters).format(max_width=MAX_SIGNATURE_WIDTH)
    yield f"```text\n{name}{_remove_module_paths(text)}\n```"
    yield from render_docstring(function)


def render_docstring(value: Any) -> Iterator[str]:
    summary, *sections = re.split(r"^(\w+):\n", inspect.getdoc(value), flags=re.MULTILINE)
    yield summary
    for title, body in zip(sections[::2], map(dedent, sections[1::2]), strict=True):
        if title in TABLE_HEADERS:
            entries = re.findall(r"^(\w+): (.*(?:\n +.*)*)", body, re.MULTILINE)
            yield format_table(TABLE_HEADERS[title], [(f"`{key}`", text) for key, text in entries])
        else:
            yield f"**{title}:** {body}"


def _describe_property(name: str, member: property | cached_property) -> tuple[str, str, str]:
    getter = member.fget if isinstance(member, property) else member.func
    type_name = inspect.formatannotation(inspect.signature(getter).return_annotation)
    return f"`{name}`", f"`{_remove_module_paths(type_name)}`", inspect.getdoc(getter)


def _remove_module_paths(text: str) -> str:
    return re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Za-z])", "", text)
