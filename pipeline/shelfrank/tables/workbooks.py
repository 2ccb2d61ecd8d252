"""Reading one sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from shelfrank.core.errors import format_sample_values
from shelfrank.core.logging import logger
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables import limits
from shelfrank.tables.cells import format_cell
from shelfrank.tables.grid import build_block, build_frames
from shelfrank.tables.header import (
    HEADER_SEARCH_ROWS,
    count_known_names,
    find_first_full_row,
    find_header,
    get_row_width,
)

# calamine allocates 32 bytes for each cell of a sheet's bounding box, filled or not.
MAX_DENSE_CELLS = 10**6
SHEET_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
DIMENSION_SEARCH_BYTES = 2**12
MIN_TABLE_NAMES = 2  # a second sheet with this many known names makes the choice ambiguous

type NumberedRow = tuple[int, list[str]]


def read_workbook(
    path: Path, chunk_rows: int, known_names: Set[str], options: ReadOptions
) -> Iterator[pd.DataFrame]:
    """Yield chunks of string columns, indexed by row number.

    The sheet is `options.sheet`, or else the only visible one with `known_names` in its header.
    """
    limits.check_workbook_size(path)
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            header, rows = _select_sheet(path, workbook, known_names, options)
            block = _build_sheet_block(path, header, rows)
    except CalamineError as error:
        raise ValueError(error) from None
    header += [""] * (block.num_columns - 1 - len(header))
    return build_frames(header, lambda: iter([block]), chunk_rows)


def _select_sheet(
    path: Path, workbook: CalamineWorkbook, known_names: Set[str], options: ReadOptions
) -> tuple[list[str], Iterator[NumberedRow]]:
    """Return the header of the sheet to read, and the rows below it."""
    if options.sheet is not None and options.sheet not in workbook.sheet_names:
        raise ValueError(
            f"files.sheet is {options.sheet!r}, but the sheets are "
            f"{format_sample_values(workbook.sheet_names, 12)}"
        )
    visible_names = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    is_sparse = _has_sparse_sheet(path)
    sheets = {}
    for name in visible_names if options.sheet is None else [options.sheet]:
        values = _read_sparse_sheet(path, name) if is_sparse else _read_sheet(workbook, name)
        header, rows = _split_header(_format_rows(values), known_names, options.header_row)
        if header:
            sheets[name] = header, rows
    if not sheets:
        row = f" at row {options.header_row} (files.header_row)" if options.header_row else ""
        raise ValueError(f"no visible or selected sheet has a header{row}")
    counts = {name: count_known_names(header, known_names) for name, (header, _) in sheets.items()}
    min_count = min(MIN_TABLE_NAMES, max(counts.values()))
    names = [name for name, count in counts.items() if count >= min_count]
    if min_count and len(names) > 1:
        raise ValueError(
            f"the sheets {format_sample_values(names, 12)} each have the expected headers; "
            "set files.sheet to one of them"
        )
    return sheets[names[0]]


def _has_sparse_sheet(path: Path) -> bool:
    """Return whether a sheet of an xlsx file spans far more cells than it stores."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/"):
                with archive.open(member) as stream:
                    dimension = SHEET_DIMENSION.search(stream.read(DIMENSION_SEARCH_BYTES))
                if dimension:
                    letters = enumerate(reversed(dimension[1]))
                    width = sum((letter - ord("@")) * 26**power for power, letter in letters)
                    if width * int(dimension[2]) > max(MAX_DENSE_CELLS, member.file_size):
                        return True
    return False


def _read_sheet(workbook: CalamineWorkbook, name: str) -> Iterable[Sequence[object]]:
    sheet = workbook.get_sheet_by_name(name)
    return sheet.iter_rows() if sheet.height else ()


def _read_sparse_sheet(path: Path, name: str) -> Iterator[Sequence[object]]:
    """Yield rows with openpyxl, which is slower than calamine but reads only stored cells."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True, data_only=True)) as workbook:
        workbook[name].reset_dimensions()
        yield from workbook[name].iter_rows(values_only=True)


def _format_rows(rows: Iterable[Sequence[object]]) -> Iterator[NumberedRow]:
    """Yield the number and text of each non-blank row, without its empty trailing cells."""
    for row_number, values in enumerate(rows, 1):
        if values.count("") < len(values):
            cells = [value if type(value) is str else format_cell(value) for value in values]
            if get_row_width(cells):
                while not cells[-1]:
                    cells.pop()
                yield row_number, cells


def _split_header(
    rows: Iterator[NumberedRow], known_names: Set[str], header_row: int | None
) -> tuple[list[str], Iterator[NumberedRow]]:
    """Return the header, which is empty if there is none, and the rows below it."""
    if header_row:
        return next((cells for number, cells in rows if number == header_row), []), rows
    first_rows = dict(islice(rows, HEADER_SEARCH_ROWS + 1))
    if not first_rows:
        return [], rows
    # One blank row is restored after each block of rows, because it marks the end of a preamble.
    numbers = sorted({*first_rows, *(number + 1 for number in first_rows)})[:-1]
    width = max(map(len, first_rows.values()))
    sample = [(first_rows.get(number, []) + [""] * width)[:width] for number in numbers]
    header = find_header([sample], known_names)
    header_row = numbers[header.row_index if header else find_first_full_row(sample)]
    rows_below = [(number, cells) for number, cells in first_rows.items() if number > header_row]
    return first_rows[header_row], chain(rows_below, rows)


def _build_sheet_block(path: Path, header: list[str], rows: Iterable[NumberedRow]) -> pyarrow.Table:
    """Return the rows as one block, except those whose cells are all to the right of the header."""
    table_rows, stray_row_numbers = {}, []
    for row_number, cells in rows:
        if any(map(str.strip, cells[: len(header)])):
            table_rows[row_number] = cells
        else:
            stray_row_numbers.append(row_number)
    if stray_row_numbers:
        logger.warning(
            "%s: skipped %d rows that have cells only outside the table's columns, from row %d",
            path,
            len(stray_row_numbers),
            stray_row_numbers[0],
        )
    width = max(map(len, [header, *table_rows.values()]))
    padded_rows = (cells + [""] * (width - len(cells)) for cells in table_rows.values())
    values = pyarrow.array(list(chain.from_iterable(padded_rows)), pyarrow.large_string())
    return build_block(values, width, np.array(list(table_rows), np.int64))
