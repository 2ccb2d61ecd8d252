"""A judgment list of OpenSearch's Search Relevance Workbench, as a table of ratings."""

import msgspec
import pandas as pd

from shelfrank.tables.columns import Table

RATINGS_KEY = "judgmentRatings"


class _Rating(msgspec.Struct, rename="camel"):
    doc_id: str | int
    rating: float | str | None = None


class _QueryRatings(msgspec.Struct):
    query: str
    ratings: list[_Rating] = msgspec.field(default_factory=list)


class _JudgmentList(msgspec.Struct, rename="camel"):
    judgment_ratings: list[_QueryRatings] | None = None


class _Hit(msgspec.Struct):
    source: _JudgmentList = msgspec.field(name="_source")


class _Hits(msgspec.Struct):
    hits: list[_Hit]


class _Document(_JudgmentList, rename="camel"):
    """An import request, a stored document, or the response to a GET or search request."""

    source: _JudgmentList | None = msgspec.field(default=None, name="_source")
    hits: _Hits | None = None


def parse_judgment_list(document: str, origin: str) -> Table:
    """Return the columns `query`, `docId` and `rating`, with rows numbered from 1.

    Raises:
        ValueError: `document` does not have exactly one judgment list.
    """
    root = msgspec.json.decode(document, type=_Document)
    candidates = [root, root.source, *(hit.source for hit in (root.hits.hits if root.hits else ()))]
    lists = [item.judgment_ratings for item in candidates if item and item.judgment_ratings]
    if len(lists) != 1:
        raise ValueError(
            f"expected one judgment list with {RATINGS_KEY}, got {len(lists)}; save each list to "
            "its own file"
        )
    rows = [
        (entry.query, rating.doc_id, rating.rating)
        for entry in lists[0]
        for rating in entry.ratings or [_Rating("")]  # a query without results
    ]
    columns = ["query", "docId", "rating"]
    return Table(pd.DataFrame(rows, range(1, len(rows) + 1), columns, dtype=object), origin)
