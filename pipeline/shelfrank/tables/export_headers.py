"""The headers of other tools' exports, which are recognized by a set of columns."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import pandas as pd

from shelfrank.tables.names import normalize_header

type ExportName = Literal["quepid", "wands", "qrels", "corpus"]

FIELD_PREFIX = "field:"  # for a Quepid document field that has the name of another column
QUEPID_FIXED_HEADERS = frozenset({"query_text", "doc_id", "title", "rating"})


@dataclass(frozen=True)
class ExportFormat:
    name: ExportName
    signature: set[str]  # normalized headers that every such table has
    headers: dict[str, str]  # by standard column name, which has priority if a table has both


EXPORT_FORMATS = (
    # Quepid's basic and book CSV, and OpenSearch's judgment lists
    ExportFormat("quepid", {"query", "docid"}, {"product_id": "docid", "esci_label": "rating"}),
    # Quepid's detailed CSV and book JSON
    ExportFormat(
        "quepid",
        {"query_text", "doc_id"},
        {
            "query": "query_text",
            "product_id": "doc_id",
            "product_title": "title",
            "esci_label": "rating",
        },
    ),
    ExportFormat("wands", {"id", "query_id", "product_id", "label"}, {"esci_label": "label"}),
    ExportFormat(
        "corpus", {"product_id", "product_name", "product_class"}, {"product_title": "product_name"}
    ),
    ExportFormat("qrels", {"query_id", "iteration", "product_id", "esci_label"}, {}),
    # BEIR
    ExportFormat(
        "qrels", {"query_id", "corpus_id"}, {"product_id": "corpus_id", "esci_label": "score"}
    ),
    ExportFormat(
        "corpus",
        {"_id", "title", "text"},
        {"product_id": "_id", "product_title": "title", "product_description": "text"},
    ),
    # Anserini
    ExportFormat("corpus", {"id", "contents"}, {"product_id": "id", "product_title": "contents"}),
)


@lru_cache(maxsize=64)
def detect_export_format(normalized_headers: tuple[str, ...]) -> ExportFormat | None:
    """Return the first format whose signature is among `normalized_headers`."""
    headers = set(normalized_headers)
    return next((export for export in EXPORT_FORMATS if export.signature <= headers), None)


def rename_repeated_fields(frame: pd.DataFrame) -> pd.DataFrame:
    """Prefix the fields of Quepid's detailed CSV, such as `title`, that repeat a fixed column."""
    headers = frame.columns.tolist()
    keys = [*map(normalize_header, headers)]
    if not QUEPID_FIXED_HEADERS.issubset(keys):
        return frame
    fixed_count = 1 + max(map(keys.index, QUEPID_FIXED_HEADERS))  # the case's fields follow
    for index in range(fixed_count, len(keys)):
        if keys[index] in keys[:fixed_count]:
            headers[index] = f"{FIELD_PREFIX}{headers[index]}"
    return frame.set_axis(headers, axis=1)
