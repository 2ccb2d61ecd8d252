"""Overrides for the detected layout of a table file."""

from dataclasses import dataclass
from typing import Literal

Quoting = Literal["standard", "none"]


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table file. A field that is None is detected from the file.

    A field that does not apply to a file's format, such as `sheet` for CSV, is ignored.

    Attributes:
        separator: The character between the cells of delimited text.
        header_row: The 1-based row number of the header in delimited text or a sheet.
        encoding: The Python codec name of delimited text or JSON.
        sheet: The name of a workbook's sheet.
        quoting: "standard" if quotation marks enclose cells, "none" if they are text.
    """

    separator: str | None = None
    header_row: int | None = None
    encoding: str | None = None
    sheet: str | None = None
    quoting: Quoting | None = None
