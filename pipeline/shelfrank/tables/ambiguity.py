"""Recognizing a record that is valid CSV but is also several rows with literal quotation marks.

An unescaped quotation mark at the start of one cell and another at the end of a cell in a later
row enclose the rows between them. No parser rejects that, so each multi-line record is checked.
"""

import re
from collections.abc import Sequence

from shelfrank.tables.dialect import TextLayout
from shelfrank.tables.names import get_header_aliases, normalize_header

LINE_BREAK = re.compile(r"\r\n|\r|\n")
LETTER = re.compile(r"[^\W\d_]")
SINGLE_LINE_COLUMNS = frozenset({"query", "product_id", "name", *get_header_aliases("title")})


def has_inch_mark(cell: str) -> bool:
    """Return whether `cell` spans lines, and its closing quotation mark follows a number."""
    return cell.rstrip(" ")[-1:].isnumeric() and bool(LINE_BREAK.search(cell))


def is_ambiguous_record(record: Sequence[str], layout: TextLayout) -> bool:
    """Return whether the lines of a multi-line `record` also read as rows under the header."""
    header, separator = layout.header, layout.dialect.separator
    row_width = max(len(header), len(record))
    for index, cell in enumerate(record):
        if "\n" not in cell and "\r" not in cell:
            continue
        is_unexpected = separator == "\t" or (
            len(header) > 1
            and index < len(header)
            and normalize_header(header[index]) in SINGLE_LINE_COLUMNS
        )
        if not (is_unexpected or has_inch_mark(cell)):
            continue
        lines = [line for line in LINE_BREAK.split(cell) if line]
        if len(lines) < 2 or cell[0] in "\r\n" or cell[-1] in "\r\n":
            continue
        is_prose = 0 < cell.count(separator) == cell.count(separator + " ")
        if (is_prose and not layout.dialect.has_padding) or not LETTER.search(lines[-1]):
            continue
        widths = [line.count(separator) + 1 for line in lines]
        widths[0] += index
        widths[-1] += len(record) - 1 - index
        if set(widths) == {row_width}:
            return True
        # Before an inch mark, some rows may omit empty trailing cells or add a separator.
        has_rows = set(widths[1:-1]) == {row_width} or 2 * widths.count(row_width) > len(widths)
        if has_rows and has_inch_mark(cell) and lines[-1].count(separator) >= index:
            return True
    return False
