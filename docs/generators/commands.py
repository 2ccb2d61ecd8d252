"""The command reference, from the Typer application."""

import re
from collections.abc import Iterator
from typing import Any

from typer import Context
from typer.main import get_command

from generators.markdown import format_table, join_blocks
from shelfrank.cli.app import app

INTRODUCTION = """# Command reference

`python -m shelfrank` is the same program as `shelfrank`, and `./run.sh` passes its arguments to `shelfrank run`.
`--set` takes the keys on the [settings page](settings.md). An option that is not marked repeatable may be given once.

The exit status is 0 on success, 1 after an `error:` line, and 2 for invalid usage. Progress and errors go to standard error.
`python docs/write_reference.py` generates this page from the code.
"""  # noqa: E501


def render_page() -> str:
    blocks = [INTRODUCTION]
    for name, command in iterate_commands(get_command(app), "shelfrank"):
        context = Context(command)
        required = [_format_usage(p, context) for p in command.params if p.required]
        usage = " ".join([name, *required, *["[...]"] * (len(required) < len(command.params))])
        rows = [
            (f"`{_format_usage(parameter, context)}`", _format_default(parameter), parameter.help)
            for parameter in command.params
        ]
        blocks += [
            f"## {name}",
            command.help,
            f"```text\n{usage}\n```",
            format_table(("Argument", "Default", "Meaning"), rows),
        ]
    return join_blocks(blocks)


def iterate_commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield the full name and the object of each command under `group`, depth first."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def _format_usage(parameter: Any, context: Context) -> str:
    if parameter.param_type_name == "argument":
        return parameter.name.upper()
    option = parameter.opts[0]
    if parameter.is_flag:
        return option
    if option == "--set":
        return "--set KEY=VALUE"
    help_usage, _ = parameter.get_help_record(context)  # such as `--data <list[Path]>`
    value_type = re.search(r"<(?:list\[)?([^]>]+)", help_usage)[1]
    return f"{option} {value_type if '|' in value_type else value_type.upper()}"


def _format_default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    return f"`{parameter.default}`" if parameter.default else ""
