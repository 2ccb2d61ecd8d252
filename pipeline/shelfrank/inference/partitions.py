"""Pairs regrouped on disk into partitions, each with every row of its queries."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import feather

from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import hash_rows
from shelfrank.datasets.predictions import Predictions
from shelfrank.inference.model import RelevanceModel

BUCKET_COUNT = 2**24
MAX_SMALL_PARTITIONS = 1000
# One row's predictions, with its index in the input file.
RESULT_FIELDS: list[Any] = [
    ("row", np.int64),
    ("probabilities", float, len(LABEL_CODES)),
    ("predicted", np.int64),
    ("score", float),
    ("is_substitute", bool),
]


def get_result_type(model: RelevanceModel, explain: bool) -> np.dtype:
    """Return the dtype of one row's result. With `explain` it has the field `explanation`."""
    extra_fields = [("explanation", model.engine.explainer.record_type)] if explain else []
    return np.dtype(RESULT_FIELDS + extra_fields)


def convert_to_predictions(results: np.ndarray) -> Predictions:
    return Predictions(
        results["probabilities"], results["predicted"], results["score"], results["is_substitute"]
    )


class QueryPartitions:
    """Each input chunk is a file, sorted by its queries' hash buckets. A partition is a range of
    buckets.
    """

    def __init__(self, chunks: Iterable[pd.DataFrame], target_rows: int, directory: Path) -> None:
        self.files, self.row_count = list[Path](), 0
        for pairs in chunks:
            buckets = (hash_rows(pairs, ("query_key",)) % BUCKET_COUNT).astype(np.int64)
            rows = np.arange(self.row_count, self.row_count + len(pairs))
            chunk = pairs.assign(bucket=buckets, row=rows).sort_values("bucket", ignore_index=True)
            self.files.append(directory / f"{len(self.files)}.arrow")
            feather.write_feather(chunk, self.files[-1], "uncompressed", chunksize=len(pairs) + 1)
            self.row_count += len(pairs)
        # Every partition opens every file, so past the limit partitions grow to a chunk's size.
        count = min(1 + self.row_count // target_rows, max(MAX_SMALL_PARTITIONS, len(self.files)))
        self.bounds = np.linspace(0, BUCKET_COUNT, count + 1).astype(np.int64)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def score(self, index: int, model: RelevanceModel, explain: bool) -> np.ndarray:
        """Return partition `index`'s results, of `get_result_type`."""
        slices = []
        for path in self.files:  # mapped on each call, or every page read would stay resident
            table = feather.read_table(path, memory_map=True)
            start, stop = np.searchsorted(table["bucket"], self.bounds[index : index + 2])
            slices.append(table[start:stop])
        pairs = pyarrow.concat_tables(slices).combine_chunks().to_pandas()
        results = np.empty(len(pairs), get_result_type(model, explain))
        if explain:
            predictions, results["explanation"] = model.explain_pairs(pairs)
        else:
            predictions = model.predict_pairs(pairs)
        results["row"], results["probabilities"] = pairs["row"], predictions.probabilities
        results["predicted"], results["score"] = predictions.predicted, predictions.score
        results["is_substitute"] = predictions.is_substitute
        return results
