"""The `shelfrank` command. Commands import their dependencies lazily, so `--help` is fast."""

import logging
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from shelfrank.cli import evaluation, scoring, serving, titles, training
from shelfrank.core.errors import ShelfrankError
from shelfrank.core.logging import logger


class StrictCommand(TyperCommand):
    """Refuses a repeated single-valued option, of which the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter(occurrences).items():
            if count > 1 and not parameter.multiple:
                ctx.fail(f"{parameter.opts[0]} takes one value, and was given {count} times")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Learn product search relevance from judged pairs, and score new ones.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (training, scoring, serving, evaluation, titles):
    app.add_typer(module.app, name="titles" if module is titles else None)
    for command in module.app.registered_commands:
        command.cls = StrictCommand


def main() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app()
    except (ShelfrankError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(1)
