from pathlib import Path

import numpy as np

from judged_rows import build_judgments, prepare
from shelfrank.datasets.external import align_external_probabilities
from shelfrank.datasets.labels import LABEL_CODES, PROBABILITY_COLUMNS
from shelfrank.tables.columns import Table


def test_pairs_without_product_id_are_not_averaged():
    rows = build_judgments()
    rows.loc[:39, "product_id"] = ""
    dataset = prepare(rows)
    rows[list(PROBABILITY_COLUMNS)] = np.eye(4)[rows["esci_label"].map(LABEL_CODES.index)]
    splits = (dataset.train, dataset.test)
    actual = align_external_probabilities([Table(rows, "other")], Path("other"), *splits)
    for probabilities, pairs in zip(actual, splits, strict=True):
        np.testing.assert_array_equal(probabilities, np.eye(4)[pairs["label"]])
