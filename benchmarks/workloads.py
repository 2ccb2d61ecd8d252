"""The rows that the benchmarks score, and their conversion to the baseline's input."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.datasets.preparation import PreparedDataset, prepare_dataset
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS

# dataset name -> path in the data directory
DATASET_PATHS = {"esci_sample": "esci_sample", "home_depot": "home_depot.csv.gz"}


@cache
def load_dataset(data_directory: Path, name: str = "esci_sample") -> PreparedDataset:
    """Return dataset `name`, cleaned and split as by the `quick` preset."""
    return prepare_dataset(data_directory / DATASET_PATHS[name], Settings.load("quick"))


def load_full_text_rows(data_directory: Path) -> pd.DataFrame:
    """Return the training rows with bullets or a description. Nearly all reach 128 tokens."""
    rows = load_dataset(data_directory).train
    rows = rows[(rows["product_bullet_point"] != "") | (rows["product_description"] != "")]
    return rows[["query", "locale", *PRODUCT_TEXT_COLUMNS, "label"]]


def load_title_rows(data_directory: Path) -> pd.DataFrame:
    """Return the training rows with the title as their only product field."""
    return load_dataset(data_directory).train[["query", "locale", "product_title", "label"]]


WORKLOADS = {"full text": load_full_text_rows, "titles": load_title_rows}


def repeat_rows(rows: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Cycle through `rows` up to `row_count` rows.

    Each repetition's texts are prefixed with its index, because Shelfrank scores duplicates once.
    """
    repetitions, indices = np.divmod(np.arange(row_count), len(rows))
    rows = rows.iloc[indices].reset_index(drop=True)
    for name in rows.columns.intersection(["query", *PRODUCT_TEXT_COLUMNS]):
        is_duplicate = (repetitions > 0) & (rows[name] != "")
        rows[name] = rows[name].mask(is_duplicate, repetitions.astype(str) + " " + rows[name])
    return rows


def convert_to_text_pairs(rows: pd.DataFrame, separator: str = " ") -> list[list[str]]:
    """Return [query, product text] for each cleaned row, as sentence-transformers expects.

    With the tokenizer's separator token as `separator`, it produces Shelfrank's token sequence.
    """
    fields = rows[[name for name in PRODUCT_TEXT_COLUMNS if name in rows]].to_numpy()
    products = [separator.join(filter(None, product)) for product in fields]
    return [list(pair) for pair in zip(rows["query"], products, strict=True)]
