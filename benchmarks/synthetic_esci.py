"""A synthetic dataset shaped like the full ESCI set, with a real sample's words and text lengths.

The text is random, so quality metrics on it are meaningless.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute, parquet

from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.layouts import RELEASED_EXAMPLES, RELEASED_PRODUCTS
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS

QUERY_COUNT, PRODUCTS_PER_QUERY, PAIRS_PER_QUERY = 130_000, 14, 20
LOCALE_FRACTIONS = {"us": 0.74, "es": 0.12, "jp": 0.14}
LABEL_FRACTIONS = [0.65, 0.22, 0.03, 0.10]
QUERY_IN_TITLE_PROBABILITIES = np.array([0.7, 0.4, 0.3, 0.1])  # by label
TEST_FRACTION, SMALL_VERSION_FRACTION = 0.24, 0.4
QUERIES_PER_CHUNK = 4000


def generate_texts(sample: pd.Series, text_count: int, rng: np.random.Generator) -> pd.Series:
    """Draw each text's word count from the texts of `sample`, and its words from all of them."""
    texts = sample.fillna("")
    word_lists = compute.split_pattern(pyarrow.array(texts.tolist()), " ")
    sample_lengths = compute.list_value_length(word_lists).to_numpy() * (texts != "").to_numpy()
    lengths = rng.choice(sample_lengths, text_count)
    words = word_lists.flatten().filter(compute.not_equal(word_lists.flatten(), ""))
    sampled_words = words.take(rng.integers(len(words), size=lengths.sum()))
    offsets = np.r_[0, lengths.cumsum()].astype(np.int32)
    sampled_lists = pyarrow.ListArray.from_arrays(offsets, sampled_words)
    return pd.Series(pd.array(compute.binary_join(sampled_lists, " "), "str"))


def generate_chunk(
    query_ids: np.ndarray,
    locale: str,
    sample_examples: pd.DataFrame,
    sample_products: pd.DataFrame,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the pairs and the catalog of the consecutive `query_ids`.

    Each query has PRODUCTS_PER_QUERY new products. Its other pairs reuse the chunk's products.
    """
    query_count = len(query_ids)
    product_count = query_count * PRODUCTS_PER_QUERY
    queries = generate_texts(sample_examples["query"], query_count, rng).replace("", "gift")
    query_indices = np.repeat(np.arange(query_count), PRODUCTS_PER_QUERY)
    labels = rng.choice(len(LABEL_CODES), product_count, p=LABEL_FRACTIONS)
    catalog = pd.DataFrame(
        {
            name: generate_texts(sample_products[name], product_count, rng)
            for name in PRODUCT_TEXT_COLUMNS
        }
    )
    has_query_in_title = rng.random(product_count) < QUERY_IN_TITLE_PROBABILITIES[labels]
    prefixes = (queries[query_indices].reset_index(drop=True) + " ").where(has_query_in_title, "")
    catalog["product_title"] = prefixes + catalog["product_title"]
    product_numbers = query_ids[0] * PRODUCTS_PER_QUERY + np.arange(product_count)
    catalog["product_id"] = [f"B0{number:08X}" for number in product_numbers]
    catalog["product_locale"] = locale

    extra_query_indices = np.repeat(np.arange(query_count), PAIRS_PER_QUERY - PRODUCTS_PER_QUERY)
    extra_count = len(extra_query_indices)
    query_indices = np.r_[query_indices, extra_query_indices]
    product_indices = np.r_[np.arange(product_count), rng.permutation(product_count)[:extra_count]]
    labels = np.r_[labels, rng.choice(len(LABEL_CODES), extra_count, p=LABEL_FRACTIONS)]
    is_small_version = rng.random(query_count) < SMALL_VERSION_FRACTION
    is_test = rng.random(query_count) < TEST_FRACTION
    pairs = {
        "query": queries[query_indices].array,
        "query_id": query_ids[query_indices],
        "product_id": catalog["product_id"][product_indices].array,
        "product_locale": locale,
        "esci_label": np.array(LABEL_CODES)[labels],
        "small_version": is_small_version[query_indices].astype(int),
        "large_version": 1,
        "split": np.where(is_test, "test", "train")[query_indices],
    }
    return pd.DataFrame(pairs), catalog


def write_dataset(sample_directory: Path, size_fraction: float, output_directory: Path) -> None:
    """Write `size_fraction` of the full size, in the layout of the ESCI release."""
    examples = pd.read_parquet(sample_directory / RELEASED_EXAMPLES)
    products = pd.read_parquet(sample_directory / RELEASED_PRODUCTS)
    products = products[products["product_bullet_point"].fillna("") != ""]  # these have more text
    rng, pair_chunks, writer, first_id = np.random.default_rng(0), [], None, 0
    output_directory.mkdir(parents=True)
    catalog_path = output_directory / RELEASED_PRODUCTS
    for locale, locale_fraction in LOCALE_FRACTIONS.items():
        locale_examples = examples[examples["product_locale"] == locale]
        locale_products = products[products["product_locale"] == locale]
        stop_id = first_id + round(QUERY_COUNT * size_fraction * locale_fraction)
        for start in range(first_id, stop_id, QUERIES_PER_CHUNK):
            query_ids = np.arange(start, min(start + QUERIES_PER_CHUNK, stop_id))
            pairs, catalog = generate_chunk(
                query_ids, locale, locale_examples, locale_products, rng
            )
            table = pyarrow.Table.from_pandas(catalog, preserve_index=False)
            writer = writer or parquet.ParquetWriter(catalog_path, table.schema)
            writer.write_table(table)
            pair_chunks.append(pairs)
        first_id = stop_id
    if writer is None:
        raise ValueError(f"size_fraction {size_fraction} is too small for one query")
    writer.close()
    pairs = pd.concat(pair_chunks, ignore_index=True)
    pairs.assign(example_id=pairs.index).to_parquet(output_directory / RELEASED_EXAMPLES)
