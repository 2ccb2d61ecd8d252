"""Detecting and reading TREC run and qrels files."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables.columns import Table
from shelfrank.tables.compression import READ_ERRORS, open_file
from shelfrank.tables.reading import read_lines

RUN_COLUMNS = ("query_id", "iteration", "product_id", "rank", "score", "tag")
QRELS_COLUMNS = ("query_id", "iteration", "product_id", "esci_label")
PROBE_BYTES = 2**16

_NUMBER = r"[+-]?[\d.,]+(?:e[+-]?\d+)?"
_RUN_LINE = re.compile(rf"\S+\s+(?:Q0|0|Q?\d+(?=\s+\S+\s+\d+\s+{_NUMBER}\s))(?:\s+\S+){{4,}}", re.I)
_QRELS_LINE = re.compile(rf"\S+\s+Q?\d+\s+\S+\s+{_NUMBER}", re.I)
_HEADER_LINE = re.compile(
    r"\S+\s+(?:Q0|0|iter|iteration)\s+\S+\s+(?:rank\s+score\b.*|rel\w*)", re.I
)


def is_run_file(path: Path) -> bool:
    """Detect a run by its first records, since the format has no file extension."""
    return _has_records(path, _RUN_LINE)


def is_qrels_file(path: Path) -> bool:
    """Detect qrels by their first records, since the format has no file extension."""
    return _has_records(path, _QRELS_LINE)


def _is_record(line: str) -> bool:
    return bool(line) and not line.startswith("#") and not _HEADER_LINE.fullmatch(line)


def _has_records(path: Path, pattern: re.Pattern[str]) -> bool:
    """The first line is not enough: a preamble such as `Exported 12 March 2024` matches qrels."""
    matches = [bool(pattern.fullmatch(line)) for line in read_first_records(path)]
    return bool(matches) and matches[0] and 2 * sum(matches) >= len(matches)


def read_first_records(path: Path) -> list[str]:
    """Return the lines in the first PROBE_BYTES, without comments and TREC header lines."""
    # For a file that cannot be read, the table reader reports the cause.
    with suppress(*READ_ERRORS), open_file(path, "rb") as file:
        prefix = file.read(PROBE_BYTES)
        encoding = "utf-16" if prefix.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        lines = prefix.decode(encoding, errors="replace").splitlines()
        return [*filter(_is_record, map(str.strip, lines))]
    return []


def read_run(path: Path, options: ReadOptions | None = None) -> Table:
    """Read a run. As in trec_eval, `score` determines the order, and `rank` is ignored."""
    return _read_records(path, RUN_COLUMNS, "query Q0 product rank score name", options)


def read_qrels(path: Path, options: ReadOptions | None = None) -> Table:
    """Read qrels as a table of judgments that has ids and no text."""
    return _read_records(path, QRELS_COLUMNS, "query 0 product grade", options)


def _read_records(
    path: Path, columns: tuple[str, ...], line_format: str, options: ReadOptions | None
) -> Table:
    lines = enumerate(map(str.strip, read_lines(path, options)), 1)
    max_splits = len(columns) - 1 if columns == RUN_COLUMNS else -1  # a run's tag may have spaces
    records = {number: line.split(None, max_splits) for number, line in lines if _is_record(line)}
    if invalid := [number for number, fields in records.items() if len(fields) != len(columns)]:
        raise InputError(
            f"{path}: {len(invalid)} lines are not `{line_format}`; line {invalid[0]} is "
            f"{format_sample_values([' '.join(records[invalid[0]])])}"
        )
    frame = pd.DataFrame(list(records.values()), list(records), list(columns), dtype="str")
    return Table(frame, str(path))
