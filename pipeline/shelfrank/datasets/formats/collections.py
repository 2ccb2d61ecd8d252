"""Test collections, whose judgments refer by id to a query file and a corpus: WANDS, BEIR, TREC."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.read_options import ReadOptions
from shelfrank.tables.columns import Table
from shelfrank.tables.delimited import unquote_cell
from shelfrank.tables.header import HEADER_SEARCH_ROWS, count_known_names
from shelfrank.tables.names import Headers, normalize_header
from shelfrank.tables.reading import (
    STANDARD_HEADERS,
    WORKBOOK_SUFFIXES,
    get_table_format,
    read_lines,
    read_table,
)
from shelfrank.tables.trec import read_first_records

BEIR_SPLITS = ("train", "dev", "test")
# The accepted headers of a query file, in order of priority.
QUERY_FILE_HEADERS = {"query_id": ("query_id", "_id", "qid", "id"), "query": ("query", "text")}

_TOPIC = re.compile(r"<top>.*?(?:</top>|(?=<top>)|\Z)", re.DOTALL)
_TOPIC_FIELDS = (
    re.compile(r"<num>\s*(?:Number:)?\s*([^\s<]+)"),
    re.compile(r"<title>\s*(?:Topic:)?([^<]*)"),
)


@dataclass(frozen=True)
class CollectionFiles:
    """The files of a WANDS or BEIR directory. `queries` and `corpus` may not exist."""

    judgments: dict[Path, str | None]  # each with its split, if the directory declares splits
    queries: Path
    corpus: Path

    def list_existing(self) -> list[Path]:
        return [path for path in (*self.judgments, self.queries, self.corpus) if path.is_file()]


def find_collection_files(directory: Path) -> CollectionFiles | None:
    """Return the files of `directory`, or None if it has neither WANDS' nor BEIR's layout."""
    for root in (directory, directory / "dataset"):  # as in a clone of the WANDS repository
        if (root / "label.csv").is_file():
            judgments: dict[Path, str | None] = {root / "label.csv": None}
            return CollectionFiles(judgments, root / "query.csv", root / "product.csv")
    paths = [directory / "qrels" / f"{split}.tsv" for split in BEIR_SPLITS]
    if not (paths := [path for path in paths if path.is_file()]):
        return None
    has_splits = len(paths) > 1 and paths[-1].stem == "test"
    judgments = {path: path.stem if has_splits else None for path in paths}
    return CollectionFiles(judgments, directory / "queries.jsonl", directory / "corpus.jsonl")


def read_id_text_lines(
    path: Path, columns: tuple[str, str], known_headers: Collection[str], options: ReadOptions
) -> Table | None:
    """Read `id<TAB>text` lines, or return None if the file has a header or another format.

    Raises:
        InputError: A line has no tab, as does the continuation of a text with a line break.
    """
    if get_table_format(path) in (".parquet", *WORKBOOK_SUFFIXES):
        return None
    records = [line.split("\t") for line in read_first_records(path)[:HEADER_SEARCH_ROWS]]
    if not records or len(records[0]) != 2:
        return None
    known_names = {*STANDARD_HEADERS, *map(normalize_header, known_headers)}
    # Below a title row, only the id's header is sought: a text may be a word such as "query".
    header_cells = [*records[0], *(cells[0] for cells in records)]
    if count_known_names([*map(unquote_cell, header_cells)], known_names):
        return None
    rows = {}
    for number, line in enumerate(read_lines(path, options), 1):
        if "\t" in line and line.strip():
            cells = line.strip().partition("\t")[::2]
            rows[number] = cells if options.quoting == "none" else tuple(map(unquote_cell, cells))
        elif line.strip() and not line.startswith("#"):
            raise InputError(
                f"{path}: line {number} is not `id<TAB>text`: "
                f"{format_sample_values([line.strip()])}; write each text on one line, or add a "
                "header"
            )
    return Table(pd.DataFrame(list(rows.values()), list(rows), columns, dtype="str"), str(path))


def read_query_file(path: Path, headers: Headers, options: ReadOptions) -> Table:
    """Return a table or TREC topics, whose `query_id` and `query` may have other headers.

    Raises:
        InputError: The file cannot be read, or lacks one of the two columns.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if next(iter(read_first_records(path)), "").startswith("<top>"):
        return _read_topics(path, options)
    candidates = {
        name: [*filter(None, [headers.get(name)]), *aliases]
        for name, aliases in QUERY_FILE_HEADERS.items()
    }
    known_headers = [header for aliases in candidates.values() for header in aliases]
    table = read_id_text_lines(path, ("query_id", "query"), known_headers, options)
    if table is None:
        table = read_table(path, None, known_headers, options=options)
    file_headers = {
        name: next(filter(None, map(table.get_header, aliases)), None)
        for name, aliases in candidates.items()
    }
    table = table.drop_column("metadata").with_header_preferences(file_headers)
    table.require(*file_headers)
    return table


def _read_topics(path: Path, options: ReadOptions) -> Table:
    rows = []
    for position, topic in enumerate(_TOPIC.findall("".join(read_lines(path, options))), 1):
        matches = [pattern.search(topic) for pattern in _TOPIC_FIELDS]
        if not all(matches):
            raise InputError(f"{path}: topic {position} lacks <num> or <title>")
        number, title = (" ".join(match[1].split()) for match in matches if match)
        rows.append((str(int(number)) if number.isdecimal() else number, title))  # qrels have 51
    frame = pd.DataFrame(rows, range(1, len(rows) + 1), ["query_id", "query"], dtype="str")
    return Table(frame, str(path))


def join_queries(judgments: Table, queries: Table) -> Table:
    """Return `judgments` with the columns of `queries`, looked up by `query_id`.

    Raises:
        InputError: A query id is absent from `queries`, or has several texts there.
    """
    rows = pd.DataFrame({name: queries.get_identifiers(name) for name in ("query_id", "query")})
    rows = rows.drop_duplicates()
    ids = judgments.get_identifiers("query_id")
    if (is_ambiguous := rows["query_id"].duplicated(keep=False)).any():
        raise InputError(
            f"{queries.origin}: query id "
            f"{format_sample_values(rows['query_id'][is_ambiguous].unique())} has more than one "
            f"text ({queries.format_rows(rows.index[is_ambiguous])})"
        )
    positions = pd.Index(rows["query_id"]).get_indexer(ids)
    if (is_absent := positions < 0).any():
        raise InputError(
            f"{judgments.origin}: the {judgments.describe_column('query_id')} of {is_absent.sum()} "
            f"rows ({judgments.format_rows(is_absent)}) is absent from {queries.origin}: "
            f"{format_sample_values(ids[is_absent].unique())}"
        )
    frame = queries.frame.rename(columns={queries.get_header(name): name for name in rows})
    existing_keys = {"query_id", *map(normalize_header, judgments.frame.columns)}
    is_new = [normalize_header(header) not in existing_keys for header in frame.columns]
    columns = frame.loc[:, is_new].take(rows.index[positions])
    return judgments.add_columns(columns.reset_index(drop=True))
