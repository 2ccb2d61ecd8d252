"""A small table of judgments with ids, for the tests of `datasets`."""

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.preparation import prepare_dataset

GRADES = {"E": 3, "S": 2, "C": 1, "I": 0}


def build_judgments(query_count=20):
    """Return four products for each query, one in each class."""
    indices = np.arange(4 * query_count)
    return pd.DataFrame(
        {
            "query_id": (indices // 4 + 1).astype(str),
            "query": [f"query {index // 4}" for index in indices],
            "product_id": [f"P{index}" for index in indices],
            "product_title": [f'Product {index}, 12" wide' for index in indices],
            "esci_label": list(LABEL_CODES) * query_count,
        }
    )


def prepare(sources, *overrides, products=None):
    return prepare_dataset(sources, Settings.load("quick", list(overrides)), products)


def index_by_product(dataset):
    """Return the training and test pairs in the order of `build_judgments`."""
    pairs = pd.concat([dataset.train, dataset.test]).set_index("product_id", drop=False)
    return pairs.sort_index(key=lambda ids: ids.str[1:].astype(int))
