"""Locating the header among the first rows of delimited text or of a sheet."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from statistics import median_high, median_low

from shelfrank.tables.names import normalize_header

HEADER_SEARCH_ROWS = 50
MAX_PREAMBLE_WIDTH = 2  # of a row above the header such as `Title,Spring export`
MAX_HEADER_LENGTH = 1000

type Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class HeaderCandidate:
    """A row that has at least one known column name.

    Attributes:
        row_index: The 0-based index of the row.
        known_count: The number of known column names in the row.
        width: The number of cells up to the last non-blank one.
        has_rows_below: Whether rows follow, and all of them are split into several cells.
        dialect_index: Which of several parses of the same text the row is from.
    """

    row_index: int
    known_count: int
    width: int
    has_rows_below: bool
    dialect_index: int


def count_known_names(row: Sequence[str], known_names: Set[str]) -> int:
    """Return how many of the normalized `known_names` are cells of `row`."""
    return len({normalize_header(cell[:MAX_HEADER_LENGTH]) for cell in row} & known_names)


def get_row_width(row: Sequence[str]) -> int:
    """Return the number of cells up to the last non-blank one."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def find_header(parses: Sequence[Rows], known_names: Set[str]) -> HeaderCandidate | None:
    """Return the first row that has a known column name and is not a preamble.

    Args:
        parses: The first rows of a table, once for each dialect in order of priority.
        known_names: Normalized column names.

    Returns:
        The header, or None if the header has no known name.
    """
    candidates = []
    for dialect_index, rows in enumerate(parses):
        for row_index, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
            if known_count := count_known_names(row, known_names):
                lengths = [len(below) for below in rows[row_index + 1 :] if get_row_width(below)]
                has_rows_below = min(lengths, default=0) > 1
                candidates.append(
                    HeaderCandidate(
                        row_index, known_count, get_row_width(row), has_rows_below, dialect_index
                    )
                )
    candidates.sort(key=lambda row: (row.row_index, -row.known_count, -row.width))
    header = None
    for candidate in candidates:
        if header is None or _is_preamble(header, candidate):
            header = candidate
    if header and any(_is_inside_table(header, rows, index) for index, rows in enumerate(parses)):
        return None
    return header


def find_first_full_row(rows: Rows) -> int:
    """Return the index of the first row that is not a preamble, for a table of unknown names."""
    widths = [*map(get_row_width, rows)]
    median_width = median_high([*filter(None, widths)] or [0])
    min_width = min(median_width, MAX_PREAMBLE_WIDTH + 1)
    return next((index for index, width in enumerate(widths) if width >= min_width), 0)


def _is_inside_table(candidate: HeaderCandidate, rows: Rows, dialect_index: int) -> bool:
    """Return whether `candidate` is data of a table whose header has only unknown names."""
    start = find_first_full_row(rows)
    if candidate.known_count > 1 or candidate.row_index <= start or len(rows) < start + 2:
        return False
    # The first column may be an unnamed index, as pandas and R write it.
    name_count = 1 + sum(bool(cell.strip()) for cell in rows[start][1:])
    is_same_dialect = dialect_index == candidate.dialect_index
    min_count = max(candidate.width, MAX_PREAMBLE_WIDTH + 1) if is_same_dialect else 2
    if name_count < min_count or not get_row_width(rows[start + 1]):
        return False
    # Some rows may be short, and the last one of a sample may be truncated.
    return median_low(len(row) for row in rows[start + 1 :] if row) == len(rows[start])


def _is_preamble(row: HeaderCandidate, later_row: HeaderCandidate) -> bool:
    """Return whether `later_row` is the header, and not data with a cell such as "Title"."""
    if later_row.row_index == row.row_index or later_row.width < row.width:
        return False
    is_narrow, is_narrower = row.width <= MAX_PREAMBLE_WIDTH, row.width < later_row.width
    if later_row.known_count > row.known_count:
        is_parsed = later_row.dialect_index == row.dialect_index or later_row.has_rows_below
        return is_parsed and (is_narrow or is_narrower)
    has_equal_count = later_row.known_count == row.known_count
    return has_equal_count and is_narrow and is_narrower and later_row.has_rows_below
