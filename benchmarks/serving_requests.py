"""The requests of the serving benchmarks."""

import json
from argparse import Namespace
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pandas as pd

from shelfrank import RelevanceModel
from shelfrank.datasets.pairs import build_pairs
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from workloads import convert_to_text_pairs


class RerankCall(NamedTuple):
    query: str
    documents: list[Any]

    def encode(self) -> bytes:
        return json.dumps(self._asdict()).encode()

    def rank(self, model: RelevanceModel) -> list[tuple[int, float]]:
        ranked = model.rank(self.query, self.documents, allow_missing_fields=True)
        return list(ranked["score"].items())


def load_calls(options: Namespace, sizes: list[int], as_strings: bool = False) -> list[RerankCall]:
    """Return a call with each of `sizes` consecutive products, and the first one's query.

    No product text occurs twice, because Shelfrank scores a duplicate once and the peers do not.
    """
    rows = pd.read_parquet(options.data)
    rows = rows[rows["product_title"].fillna("") != ""].drop_duplicates("product_title")
    rows = rows.sort_values("query", kind="stable").head(sum(sizes))
    if len(rows) < sum(sizes):
        raise ValueError(f"{options.data} has too few distinct products for {len(sizes)} requests")
    pairs = build_pairs(Table(rows, str(options.data)))
    fields = ["product_title"] if options.titles else list(PRODUCT_TEXT_COLUMNS)
    if as_strings:
        documents: list[Any] = [t for _, t in convert_to_text_pairs(pairs[["query", *fields]])]
    else:
        documents = pairs[fields].to_dict("records")
    return [
        RerankCall(pairs["query"].iloc[start], documents[start:end])
        for start, end in pairwise(accumulate(sizes, initial=0))
    ]
