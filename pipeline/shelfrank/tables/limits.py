"""Size limits for table files. Text is checked before any of it is held in memory."""

import sys
import zipfile
from pathlib import Path

import pyarrow
from pyarrow import compute

from shelfrank.tables.compression import is_compressed, open_file

MAX_CELL_BYTES = 100 * 10**6  # also the limit for a line of text
MAX_TABLE_BYTES = 32 * 10**9  # uncompressed, for a table that is read whole
MAX_DOCUMENT_BYTES = 2 * 10**9  # uncompressed, for formats that cannot be streamed
# Compressed text may expand to MIN_EXPANSION_LIMIT_BYTES or by MAX_EXPANSION_RATIO, if larger.
MIN_EXPANSION_LIMIT_BYTES = 10**9
MAX_EXPANSION_RATIO = 500
BLOCK_BYTES = 2**22
CHUNK_BYTES = 2**28
ALL_ROWS = sys.maxsize  # the chunk size that reads a table whole


def limit_chunk_rows(chunk_rows: int, row_bytes: float) -> int:
    """Return `chunk_rows`, reduced so that rows of `row_bytes` fill about `CHUNK_BYTES`."""
    if chunk_rows == ALL_ROWS:
        return chunk_rows
    return min(chunk_rows, max(2, 1 + int(CHUNK_BYTES / row_bytes)))


def check_text_size(path: Path, is_read_whole: bool) -> None:
    """Raise ValueError if a text file exceeds the line, expansion or whole-table limit."""
    file_bytes, total_bytes, line_bytes = path.stat().st_size, 0, 0
    if is_read_whole:
        check_table_size(file_bytes)
    if not is_compressed(path) and file_bytes <= MAX_CELL_BYTES:
        return
    with open_file(path, "rb") as stream:
        while block := stream.read(BLOCK_BYTES):
            line_end = max(block.rfind(b"\n"), block.rfind(b"\r"))
            line_bytes = line_bytes + len(block) if line_end < 0 else len(block) - line_end - 1
            total_bytes += len(block)
            check_cell_size(line_bytes)  # only a line that spans blocks can exceed the limit
            if is_read_whole:
                check_table_size(total_bytes)
            if total_bytes > max(MIN_EXPANSION_LIMIT_BYTES, MAX_EXPANSION_RATIO * file_bytes):
                raise ValueError(
                    f"it decompresses to over {format_size(MIN_EXPANSION_LIMIT_BYTES)} and "
                    f"{MAX_EXPANSION_RATIO} times its size; if that is expected, extract it first"
                )


def check_workbook_size(path: Path) -> None:
    """Raise ValueError if a workbook's uncompressed size exceeds `MAX_DOCUMENT_BYTES`."""
    byte_count = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
    check_document_size(byte_count, "CSV")


def check_document_size(byte_count: int, streamable_format: str) -> None:
    """Raise ValueError, advising `streamable_format`, if `byte_count` exceeds the limit."""
    if byte_count > MAX_DOCUMENT_BYTES:
        raise ValueError(
            f"its uncompressed size exceeds {format_size(MAX_DOCUMENT_BYTES)}; "
            f"save it as {streamable_format}"
        )


def check_column_cell_sizes(column: pyarrow.Array | pyarrow.ChunkedArray) -> None:
    """Raise ValueError if `column` holds a string longer than `MAX_CELL_BYTES`."""
    is_text = column.type in (pyarrow.string(), pyarrow.large_string())
    if is_text and column.nbytes > MAX_CELL_BYTES:
        check_cell_size(compute.max(compute.binary_length(column)).as_py() or 0)


def check_cell_size(byte_count: int) -> None:
    """Raise ValueError if `byte_count` exceeds `MAX_CELL_BYTES`."""
    if byte_count > MAX_CELL_BYTES:
        raise ValueError(f"a cell or line is longer than {format_size(MAX_CELL_BYTES)}")


def check_table_size(byte_count: float) -> None:
    """Raise ValueError if `byte_count` exceeds `MAX_TABLE_BYTES`."""
    if byte_count > MAX_TABLE_BYTES:
        raise ValueError(
            f"its size exceeds {format_size(MAX_TABLE_BYTES)}, the limit for a whole table"
        )


def format_size(byte_count: int) -> str:
    """Return `byte_count` in decimal GB or MB."""
    return f"{byte_count / 10**9:g} GB" if byte_count >= 10**9 else f"{byte_count / 10**6:g} MB"
