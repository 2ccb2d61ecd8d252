"""Quepid's books, as tables with one row per rating."""

import json
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table
from shelfrank.tables.export_headers import FIELD_PREFIX
from shelfrank.tables.names import normalize_header

BOOK_KEY = "query_doc_pairs"
RATER_COLUMN = "rater"
# A table with one of these beside other columns has one label column, and is not a book.
NON_RATER_HEADERS = frozenset(
    {"label", "grade", "relevance", "judgment", "judgement", "score", "rank", "position", "fold"}
)
_BOOK_COLUMNS = ("query_text", "doc_id", "position", "rating")
_RESERVED_FIELDS = {*_BOOK_COLUMNS, "query", "query_id", "product_id", "esci_label", "split"}


class _Judgment(msgspec.Struct):
    rating: float | str | None = None
    unrateable: bool | None = None
    judge_later: bool | None = None


class _Pair(msgspec.Struct):
    query_text: str
    doc_id: str | int
    position: float | None = None
    document_fields: dict[str, Any] | str | None = None
    judgments: list[_Judgment] = msgspec.field(default_factory=list, name="judgements")


class _Book(msgspec.Struct):
    query_doc_pairs: list[_Pair]
    scale: list[float | str] | None = None


def parse_book_json(document: str, origin: str) -> tuple[Table, list[float] | None]:
    """Return the ratings, numbered by their pair's position from 1, and the book's scale.

    Raises:
        ValueError: `document` is not a Quepid book.
    """
    book = msgspec.json.decode(document, type=_Book)
    records, positions = [], []
    for position, pair in enumerate(book.query_doc_pairs, 1):
        record = {"query_text": pair.query_text, "doc_id": pair.doc_id, "position": pair.position}
        fields = _parse_document_fields(pair.document_fields)
        ratings: list[float | str | None] = [
            judgment.rating
            for judgment in pair.judgments
            if judgment.rating is not None and not (judgment.unrateable or judgment.judge_later)
        ]
        records += [record | {"rating": rating} | fields for rating in ratings or [None]]
        positions += [position] * max(1, len(ratings))
    keys = list(dict.fromkeys([*_BOOK_COLUMNS, *(key for record in records for key in record)]))
    table = Table(pd.DataFrame(records, positions, keys, dtype=object), origin)
    return table, [*map(float, book.scale)] if book.scale else None


def _parse_document_fields(fields: Any) -> dict[str, Any]:
    if isinstance(fields, str):
        with suppress(json.JSONDecodeError):
            fields = json.loads(fields)
    if not isinstance(fields, dict):
        return {"document_fields": fields} if fields else {}
    return {
        FIELD_PREFIX * (normalize_header(key) in _RESERVED_FIELDS) + key: value
        for key, value in fields.items()
    }


def is_book_table(table: Table) -> bool:
    """Return whether `table` starts with `query, docid`, and has further columns but no label."""
    headers = [*map(normalize_header, table.frame.columns)]
    return headers[:2] == ["query", "docid"] and len(headers) > 2 and "esci_label" not in table


def stack_rater_columns(table: Table, other_headers: Collection[str]) -> Table:
    """Return a book CSV with the columns `rating` and `rater` instead of one column per rater.

    Args:
        table: A table for which `is_book_table` is true.
        other_headers: The normalized headers of columns that are not raters.

    Raises:
        InputError: One of several rater columns has a header in NON_RATER_HEADERS.
    """
    is_rater = [normalize_header(header) not in other_headers for header in table.frame.columns]
    if not any(is_rater):
        return table
    raters = table.frame.columns[is_rater]
    if len(raters) > 1 and NON_RATER_HEADERS.intersection(map(normalize_header, raters)):
        raise InputError(
            f"{table.origin}: cannot tell which of the columns {format_sample_values(raters, 12)} "
            "are ratings; set columns.esci_label to the header of the label, or for a Quepid book, "
            "remove the columns that are not raters"
        )
    frames = []
    for index in np.flatnonzero(is_rater):  # by position, since two raters may have one name
        cells = table.replace_frame(table.frame.iloc[:, index].to_frame("rating"))
        # Anonymous ratings of one pair are joined by "|".
        ratings = cells.get_text("rating").str.split("|").explode().astype("str").str.strip()
        ratings = ratings[~ratings.str.lower().isin(NULL_SPELLINGS)].to_frame("rating")
        frames.append(ratings.assign(**{RATER_COLUMN: str(table.frame.columns[index])}))
    rated = pd.concat(frames)
    unrated = pd.DataFrame("", table.frame.index.difference(rated.index), rated.columns)
    rows = pd.concat([rated, unrated]).sort_index(kind="stable")
    pairs = table.replace_frame(table.frame.loc[:, ~np.array(is_rater)])
    return pairs.take(rows.index.to_numpy()).add_columns(rows.reset_index(drop=True))
