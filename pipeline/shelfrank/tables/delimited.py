"""Reading delimited text with a strict parser: every record parses, or the error names its line."""

import csv
import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow

from shelfrank.core.errors import format_sample_values
from shelfrank.core.read_options import Quoting, ReadOptions
from shelfrank.tables import formulas, limits
from shelfrank.tables.ambiguity import has_inch_mark, is_ambiguous_record
from shelfrank.tables.dialect import TextLayout, detect_layout
from shelfrank.tables.encoding import TextFile
from shelfrank.tables.grid import build_block, build_frames

FIRST_BLOCK_ROWS = 200
BLOCK_BYTES = 2**20  # of cells held as Python strings at one time
QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')

type Record = Sequence[str | None]  # the cells of an empty line are None


class _RecordError(ValueError):
    """The record that starts at `line_number` is invalid or ambiguous.

    If `allows_unquoted`, the file may be read again with its quotation marks as text.
    """

    def __init__(self, line_number: int, problem: str, allows_unquoted: bool = True) -> None:
        super().__init__(f"line {line_number}: {problem}")
        self.line_number = line_number
        self.allows_unquoted = allows_unquoted


def read_delimited(
    file: TextFile, chunk_rows: int, known_names: Set[str], options: ReadOptions
) -> Iterator[pd.DataFrame]:
    """Yield chunks of string columns, indexed by row number."""
    layout = detect_layout(file, known_names, options)
    is_guarded = formulas.is_guarded_file(layout.header, layout.header_text)
    header = layout.header
    if is_guarded:
        header = formulas.remove_guards(pyarrow.array(header)).to_pylist()

    def read_blocks() -> Iterator[pyarrow.Table]:
        records = _read_records(file, layout, options.quoting)
        row_number, block_rows = layout.header_row + 1, FIRST_BLOCK_ROWS
        while True:
            cells: list[str | None] = []
            for record in islice(records, block_rows):
                cells += record
            if not cells:
                return
            values = pyarrow.array(cells, pyarrow.large_string())
            limits.check_column_cell_sizes(values)
            row_count = len(cells) // len(header)
            row_numbers = np.arange(row_number, row_number + row_count)
            yield build_block(
                formulas.remove_guards(values) if is_guarded else values, len(header), row_numbers
            )
            row_number += row_count
            block_rows = 1 + BLOCK_BYTES * row_count // values.nbytes

    return build_frames(header, read_blocks, chunk_rows)


def _read_records(file: TextFile, layout: TextLayout, quoting: Quoting | None) -> Iterator[Record]:
    """Yield the records below the header, each with as many cells as the header."""
    try:
        yield from _parse_records(file, layout, layout.header_end_line, quoting is None)
    except _RecordError as error:
        if quoting or not _is_unquoted_file(file, layout, error):
            raise
        # The earlier records are single lines, which read the same without quoting.
        unquoted = replace(layout, dialect=replace(layout.dialect, quote=None))
        for record in _parse_records(file, unquoted, error.line_number - 1, False):
            yield [cell and unquote_cell(cell) for cell in record]


def _parse_records(
    file: TextFile, layout: TextLayout, skipped_lines: int, check_ambiguity: bool
) -> Iterator[Record]:
    width = len(layout.header)
    with file.open() as text:
        for _ in islice(text, skipped_lines):
            pass
        reader = layout.dialect.create_reader(text)
        start_line = 1  # of the current record, counted after `skipped_lines`
        try:
            for record in reader:
                end_line = reader.line_num
                if (
                    end_line != start_line
                    and check_ambiguity
                    and is_ambiguous_record(record, layout)
                ):
                    raise _create_ambiguity_error(
                        record, layout, skipped_lines + start_line, skipped_lines + end_line
                    )
                if len(record) == width:
                    yield record
                else:
                    yield _resize_record(record, layout, skipped_lines + start_line)
                start_line = end_line + 1
        except csv.Error:
            raise _RecordError(
                skipped_lines + start_line,
                "a quoted cell is too long or not closed correctly (parsing stopped on line "
                f'{skipped_lines + reader.line_num}); write a quotation mark inside one as "", or '
                "set files.quoting to none if quotation marks are text",
            ) from None


def _create_ambiguity_error(
    record: list[str], layout: TextLayout, start_line: int, end_line: int
) -> _RecordError:
    cells = format_sample_values((cell for cell in record if "\n" in cell or "\r" in cell), 1)
    return _RecordError(
        start_line,
        f"a stray quotation mark appears to join the rows up to line {end_line} into the cell "
        f"{cells}; remove the mark, or set files.quoting to none (quotation marks are text) or "
        "standard (this is one cell)",
        allows_unquoted=layout.dialect.separator == "\t" and any(map(has_inch_mark, record)),
    )


def _resize_record(record: list[str], layout: TextLayout, line_number: int) -> Record:
    """Pad a short record, or remove the empty cells that trailing separators add."""
    width = len(layout.header)
    if not record:
        return [None] * width
    if len(record) < width:
        return record + [""] * (width - len(record))
    # In `Mug, red,` the last cell is empty because an unquoted comma shifted the others.
    is_shifted = any(cell.startswith(" ") and cell.strip() for cell in record[1:])
    if is_shifted or any(map(str.strip, record[width:])):
        raise _RecordError(
            line_number,
            f"expected {width} cells as in the header (row {layout.header_row}), got "
            f"{len(record)}: {format_sample_values(record, 12)}; quote cells that contain "
            f"{layout.dialect.separator!r}, or set files.separator or files.header_row",
        )
    return record[:width]


def _is_unquoted_file(file: TextFile, layout: TextLayout, error: _RecordError) -> bool:
    """Return whether the writer never quoted, so that every line is one complete row.

    Tab-separated feeds are commonly written that way, with inch marks in their titles.
    """
    separator, width = layout.dialect.separator, len(layout.header)
    is_tab_separated = separator == "\t"
    if not error.allows_unquoted or (layout.dialect.quote or '"') in layout.header_text:
        return False
    row_width = 0
    with file.open() as text:
        for line_number, line in islice(enumerate(text, 1), layout.header_end_line, None):
            if not line.strip():
                continue
            cells = line.rstrip("\r\n").split(separator)
            # Every row of a tab-separated feed may end with a separator.
            row_width = row_width or width + (is_tab_separated and cells[width:] == [""])
            if len(cells) != row_width:
                return False
            if not is_tab_separated and any(cell[:1] == cell[-1:] == '"' for cell in cells):
                return False
            # A cell that was accepted as spanning lines shows that the writer quotes.
            if line_number < error.line_number and any(map(_is_unclosed_cell, cells)):
                return False
    return True


def _is_unclosed_cell(cell: str) -> bool:
    return cell.startswith('"') and not QUOTED_CELL.fullmatch(cell)


def unquote_cell(cell: str) -> str:
    """Return the content of a validly quoted cell, and any other cell unchanged."""
    return cell[1:-1].replace('""', '"') if QUOTED_CELL.fullmatch(cell) else cell
