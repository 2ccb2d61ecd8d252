"""Reading JSON Lines, or one JSON array of objects."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from statistics import mean
from typing import Any

import pandas as pd

from shelfrank.tables import limits
from shelfrank.tables.encoding import TextFile

SAMPLE_LINES = 200  # their mean length sets the number of rows in a chunk

type NumberedRecord = tuple[int, dict[str, Any]]


def read_json_records(file: TextFile, chunk_rows: int) -> Iterator[pd.DataFrame]:
    """Yield chunks of object columns, indexed by line number or 1-based array position."""
    read_records: Callable[[], Iterator[NumberedRecord]]
    with file.open() as text:
        sample = [(len(line), line.lstrip()[:1]) for line in islice(text, SAMPLE_LINES)]
    if "".join(first_character for _, first_character in sample).startswith("["):
        read_records = partial(iter, _read_array(file))
    else:
        read_records = partial(_read_lines, file)
        line_bytes = mean([*(length for length, _ in sample), 1])
        chunk_rows = limits.limit_chunk_rows(chunk_rows, line_bytes)
    records = read_records()
    chunk = dict(islice(records, chunk_rows))
    # A key may first appear in a late record, and all chunks must have the same columns.
    all_records = chunk.items() if len(chunk) < chunk_rows else read_records()
    keys = list({key: None for _, record in all_records for key in record})
    while True:
        yield pd.DataFrame(list(chunk.values()), list(chunk), keys, dtype=object)
        if not (chunk := dict(islice(records, chunk_rows))):
            return


def _read_lines(file: TextFile) -> Iterator[NumberedRecord]:
    with file.open() as text:
        for line_number, line in enumerate(text, 1):
            if line.strip():
                try:
                    record = _check_record(json.loads(line), has_escapes="\\u" in line)
                except json.JSONDecodeError as error:
                    position = f"line {line_number}, column {error.pos + 1}"
                    raise ValueError(
                        f"{position}: invalid JSON: {error.msg}; expected one object on each line, "
                        "or one array of objects"
                    ) from None
                except ValueError as error:
                    raise ValueError(f"line {line_number}: {error}") from None
                yield line_number, record


def read_document(file: TextFile) -> str:
    """Return the whole text. Raise ValueError if it exceeds the limit for one JSON document."""
    blocks, character_count = [], 0
    with file.open() as text:
        while block := text.read(limits.BLOCK_BYTES):
            blocks.append(block)
            character_count += len(block)
            limits.check_document_size(character_count, "JSON Lines")
    return "".join(blocks)


def _read_array(file: TextFile) -> list[NumberedRecord]:
    document = read_document(file)
    has_escapes, records = "\\u" in document, []
    for position, value in enumerate(json.loads(document), 1):
        try:
            records.append((position, _check_record(value, has_escapes)))
        except ValueError as error:
            raise ValueError(f"array element {position}: {error}") from None
    return records


def _check_record(value: object, has_escapes: bool) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected one JSON object for each row, got {type(value).__name__}")
    if has_escapes:  # a lone surrogate is valid JSON, but has no UTF-8 encoding
        json.dumps(value, ensure_ascii=False).encode()
    return value
