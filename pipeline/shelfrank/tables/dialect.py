"""Detecting the separator, quote character and header row of delimited text."""

import csv
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

from shelfrank.core.read_options import ReadOptions
from shelfrank.tables import limits
from shelfrank.tables.encoding import TextFile
from shelfrank.tables.header import (
    HEADER_SEARCH_ROWS,
    find_first_full_row,
    find_header,
    get_row_width,
)

SEPARATORS = ",;\t|"
# For a table of one column, whose cells may hold any character. Decoded text has no surrogates.
NO_SEPARATOR = "\ud800"
SAMPLE_CHARACTERS = 2**18
SNIFFER_CHARACTERS = 2**13  # the sniffer's regular expressions take quadratic time


class Reader(Iterator[list[str]], Protocol):
    """The result of `csv.reader`, whose type has no public name."""

    @property
    def line_num(self) -> int: ...


@dataclass(frozen=True)
class Dialect:
    """The syntax of delimited text.

    Attributes:
        separator: The character between cells.
        quote: The character that encloses cells, or None if quotation marks are text.
        has_padding: Whether spaces follow each separator.
    """

    separator: str
    quote: str | None = '"'
    has_padding: bool = False

    def create_reader(self, lines: Iterable[str], strict: bool = True) -> Reader:
        """Return a reader of records. If `strict`, it raises csv.Error on invalid quoting."""
        # The limit is process-wide, so it is only ever increased.
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_BYTES))
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.has_padding,
            strict=strict,
        )


@dataclass(frozen=True)
class TextLayout:
    """The dialect and header of delimited text.

    Attributes:
        dialect: The syntax of the rows.
        header: The cells of the header.
        header_text: The header as it is written in the file.
        header_row: The 1-based row number of the header.
        header_end_line: The 1-based line number on which the header ends.
    """

    dialect: Dialect
    header: list[str]
    header_text: str
    header_row: int
    header_end_line: int


def detect_layout(file: TextFile, known_names: Set[str], options: ReadOptions) -> TextLayout:
    """Return the layout in which the first records have a header with `known_names`.

    If no dialect gives a known name, the layout is inferred from the shape of the records.

    Raises:
        ValueError: The file is empty, or has no row `options.header_row`.
    """
    skipped_rows = (options.header_row or 1) - 1
    search_rows = 1 if options.header_row else None
    with file.open() as text:
        sample = list(_limit_characters(text, skipped_rows))

    def parse_sample(quote: str | None) -> dict[Dialect, list[list[str]]]:
        parses = {}
        for separator in options.separator or SEPARATORS:
            dialect = Dialect(separator, quote)
            records = dialect.create_reader(sample, strict=False)
            parses[dialect] = [
                *islice(records, skipped_rows, skipped_rows + HEADER_SEARCH_ROWS + 1)
            ]
        return parses

    quotes = [None if options.quoting == "none" else '"']
    if quotes[0] and any(line[0] == line.rstrip()[-1:] == "'" for line in sample):
        quotes.append("'")
    for parses in map(parse_sample, quotes):
        if header := find_header([rows[:search_rows] for rows in parses.values()], known_names):
            dialect, row_index = list(parses)[header.dialect_index], header.row_index
            break
    else:
        parses = parse_sample(quotes[0])
        dialect = _infer_dialect(parses, sample)
        row_index = 0 if options.header_row else find_first_full_row(parses[dialect])
    return _read_header(sample, dialect, skipped_rows + row_index + 1, options)


def _limit_characters(lines: Iterable[str], skipped_rows: int) -> Iterator[str]:
    """Yield the lines that can hold the header: `SAMPLE_CHARACTERS` after the skipped rows."""
    character_count = 0
    for line_index, line in enumerate(lines):
        yield line
        character_count += len(line) if line_index >= skipped_rows else 0
        if character_count > SAMPLE_CHARACTERS:
            return


def _infer_dialect(parses: dict[Dialect, list[list[str]]], sample: list[str]) -> Dialect:
    """Return the dialect that splits all records equally; the sniffer decides among several."""
    rectangular = []
    for dialect, rows in parses.items():
        lengths = {len(row) for row in rows[find_first_full_row(rows) :] if row}
        if len(lengths) == 1 and lengths != {1}:
            rectangular.append(dialect)
    candidates = {dialect.separator: dialect for dialect in rectangular or parses}
    try:
        sniffed = csv.Sniffer().sniff("".join(sample)[:SNIFFER_CHARACTERS], "".join(candidates))
        return candidates[sniffed.delimiter]
    except csv.Error, KeyError:
        return next(iter(candidates.values()))


def _read_header(
    sample: list[str], dialect: Dialect, header_row: int, options: ReadOptions
) -> TextLayout:
    reader = dialect.create_reader(sample, strict=False)
    for _ in islice(reader, header_row - 1):
        pass
    start_line = reader.line_num
    header = next(reader, [])
    if not get_row_width(header):
        if options.header_row:
            raise ValueError(f"row {header_row} is empty, but files.header_row selects it")
        raise ValueError("it is empty")
    header_lines = sample[start_line : reader.line_num]
    if len(header) == 1 and not options.separator:
        dialect = replace(dialect, separator=NO_SEPARATOR)
    elif len(header) > 1 and all(cell.startswith(" ") for cell in header[1:]):
        dialect = replace(dialect, has_padding=True)
    try:
        header = next(dialect.create_reader(header_lines))
    except csv.Error:
        raise ValueError(f"line {start_line + 1}: invalid quoting in the header") from None
    return TextLayout(dialect, header, "".join(header_lines), header_row, reader.line_num)
