"""Reading table files. Cells of text files are not converted: `007` and `NA` stay as written."""

import re
import zipfile
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables import limits
from shelfrank.tables.columns import Table
from shelfrank.tables.compression import READ_ERRORS, find_data_member, is_compressed
from shelfrank.tables.delimited import read_delimited
from shelfrank.tables.encoding import TextFile, detect_encoding
from shelfrank.tables.export_headers import rename_repeated_fields
from shelfrank.tables.json_records import read_document, read_json_records
from shelfrank.tables.names import Headers, get_header_aliases

DELIMITED_SUFFIXES = (".csv", ".tsv", ".txt")
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
JSON_SUFFIXES = (*JSON_LINES_SUFFIXES, ".json")
WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
# The header row is identified by these names and by those that the caller passes.
STANDARD_HEADERS = frozenset(
    {"query", "query_id", "example_id", "product_id", "product_title", "esci_label"}
    | {"query_text", "docid", "doc_id", "corpus_id"}  # see `export_headers`
)
LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


def get_table_format(path: Path) -> str:
    """Return the lower-case extension without any compression suffix: `.csv` for `a.CSV.gz`."""
    return Path(path.stem if is_compressed(path) else path.name).suffix.lower()


def read_table(
    path: Path,
    headers: Headers | None = None,
    extra_names: Sequence[str] = (),
    *,
    options: ReadOptions | None = None,
) -> Table:
    """Read a whole table file. The arguments and errors are those of `read_chunks`."""
    [table] = read_chunks(path, limits.ALL_ROWS, headers, extra_names, options=options)
    return table


def read_chunks(
    path: Path,
    chunk_rows: int,
    headers: Headers | None = None,
    extra_names: Sequence[str] = (),
    *,
    options: ReadOptions | None = None,
) -> Iterator[Table]:
    """Read a table file in chunks.

    Args:
        path: Delimited text or JSON, which may be compressed; parquet; or a workbook.
        chunk_rows: The maximum number of rows in a chunk. Long rows give shorter chunks.
        headers: The user's header for each standard column name.
        extra_names: Further column names that identify the header row.
        options: Overrides for the detected separator, header row, encoding, sheet and quoting.

    Yields:
        At least one table. All have the same columns.

    Raises:
        InputError: The file is missing, malformed or ambiguous, or exceeds a size limit.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    known_names = set(STANDARD_HEADERS)
    for name, header in (headers or {}).items():
        known_names.update(get_header_aliases(header or name))
    for name in extra_names:
        known_names.update(get_header_aliases((headers or {}).get(name) or name))
    with _convert_read_errors(path):
        for frame in _read_frames(path, chunk_rows, known_names, options or ReadOptions()):
            yield Table(rename_repeated_fields(frame), str(path), headers=headers)


def check_file_size(path: Path) -> None:
    """Raise InputError if the file's size exceeds the limit for a whole table. Nothing is read."""
    if path.is_file():
        with _convert_read_errors(path):
            limits.check_table_size(path.stat().st_size)


def read_lines(path: Path, options: ReadOptions | None = None) -> list[str]:
    """Return the lines of a text file that has no header, under the limits of a whole table."""
    with _convert_read_errors(path):
        file = _inspect_text_file(path, limits.ALL_ROWS, options or ReadOptions())
        with file.open() as text:
            return text.readlines()


def read_json_document(
    path: Path, keys: Sequence[str], options: ReadOptions
) -> tuple[str, str] | None:
    """Return the first of `keys` in a `.json` file's first block, and the file's text, or None."""
    if get_table_format(path) != ".json":
        return None
    with _convert_read_errors(path):
        file = _inspect_text_file(path, limits.ALL_ROWS, options)
        with file.open() as text:
            match = re.search(rf'"({"|".join(keys)})"\s*:', text.read(limits.BLOCK_BYTES))
        return (match[1], read_document(file)) if match else None


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except READ_ERRORS as error:
        raise InputError(f"{path}: cannot be read: {error}") from None


def _read_frames(
    path: Path, chunk_rows: int, known_names: Set[str], options: ReadOptions
) -> Iterator[pd.DataFrame]:
    _check_not_lfs_pointer(path)
    suffix = get_table_format(path)
    if suffix == ".parquet":
        from shelfrank.tables.parquet import read_parquet

        return read_parquet(path, chunk_rows)
    if suffix in WORKBOOK_SUFFIXES:
        from shelfrank.tables.workbooks import read_workbook

        return read_workbook(path, chunk_rows, known_names, options)
    if path.suffix.lower() == ".zip" and suffix not in (*DELIMITED_SUFFIXES, *JSON_SUFFIXES):
        with zipfile.ZipFile(path) as archive:  # Windows names the archive `a.zip`, not `a.csv.zip`
            suffix = Path(find_data_member(archive).filename).suffix.lower()
    if suffix in JSON_SUFFIXES:
        return read_json_records(_inspect_text_file(path, chunk_rows, options), chunk_rows)
    if suffix in DELIMITED_SUFFIXES:
        file = _inspect_text_file(path, chunk_rows, options)
        return read_delimited(file, chunk_rows, known_names, options)
    raise ValueError("expected a .csv, .tsv, .json, .jsonl, .parquet or .xlsx file")


def _inspect_text_file(path: Path, chunk_rows: int, options: ReadOptions) -> TextFile:
    limits.check_text_size(path, is_read_whole=chunk_rows == limits.ALL_ROWS)
    return TextFile(path, detect_encoding(path, options.encoding))


def _check_not_lfs_pointer(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(len(LFS_POINTER_PREFIX)) == LFS_POINTER_PREFIX:
            raise ValueError(
                "it is a Git LFS pointer, not the data; run `git lfs pull` in its repository, or "
                "`shelfrank download` for the ESCI dataset"
            )
