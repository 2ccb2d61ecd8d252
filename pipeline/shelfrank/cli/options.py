"""Arguments and options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from shelfrank.config.data import TableSettings

# `predict` accepts `data.labels` so that one list of overrides serves it and `evaluate`.
TABLE_SETTINGS = ("columns", "files", "data.labels")
DATA_HELP = "A table of judged pairs, another tool's export, or an ESCI directory. Repeatable."
Preset = Annotated[
    str, Argument(help="demo, fast, quick, best, paper, or a YAML file of settings.")
]
Data = Annotated[list[Path] | None, Option(help=DATA_HELP)]
Products = Annotated[Path | None, Option(help="A catalog in which pairs look up product_id.")]
TableOverrides = Annotated[
    list[str] | None, Option("--set", help="key=value, such as columns.query=Search. Repeatable.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", help="key=value, such as train.epochs=3. Repeatable.")
]


def load_table_settings(
    overrides: list[str] | None, command: str, extra_keys: tuple[str, ...] = ()
) -> TableSettings:
    """Return the settings of `overrides`, which may set TABLE_SETTINGS and `extra_keys`."""
    from shelfrank.config.base import check_overrides
    from shelfrank.config.data import TableSettings

    settings = TableSettings.load(None, overrides or ())
    check_overrides(overrides or (), (*TABLE_SETTINGS, *extra_keys), command)
    return settings
