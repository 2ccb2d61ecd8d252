"""Doing the work of a model's first calls before the server accepts a request."""

from contextlib import suppress

import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import build_pairs
from shelfrank.serving.documents import PairBuilder
from shelfrank.tables.columns import Table
from shelfrank.tokenization.pair_tokenizer import PairTokenizer

QUERY = "stainless steel electric kettle"
# Two scripts, and lengths from a short title to beyond the usual token limit.
TITLES = ["電気ケトル", *("Red electric kettle, 1.7 l " * 2**exponent for exponent in range(6))]
MAX_PRETOKENIZED_PRODUCTS = 20_000  # bounds the startup time; later products add few new words
CHUNK_ROWS = 2000


def warm_up_model(builder: PairBuilder) -> None:
    """Run every encoder and the stacker, index the catalog, and cache its words' tokens."""
    model = builder.model
    encoders = model.engine.encoders
    for locale in {(encoder.graphs.locales or [""])[0] for encoder in encoders}:
        model.rank(QUERY, TITLES, locale, allow_missing_fields=True)
    if builder.catalog is None or not builder.product_ids:
        return
    _pretokenize_catalog(builder.catalog, [encoder.pair_tokenizer for encoder in encoders])
    product = pd.DataFrame({"product_id": [min(builder.product_ids)]})
    for columns in ({}, {"locale": "us"}):  # the catalog has an index by id, and one with locales
        with suppress(InputError):  # the product may have another locale
            table = Table(product, "products", {"query": QUERY} | columns)
            model.build_pairs(table, builder.catalog, allow_missing_fields=True)


def _pretokenize_catalog(catalog: Catalog, tokenizers: list[PairTokenizer]) -> None:
    products = pd.DataFrame(catalog.texts)[:MAX_PRETOKENIZED_PRODUCTS]
    for start in range(0, len(products), CHUNK_ROWS):
        table = Table(products[start : start + CHUNK_ROWS], catalog.origin, {"query": QUERY})
        pairs = build_pairs(table, allow_empty_products=True)
        for tokenizer in tokenizers:
            tokenizer.tokenize_pairs(pairs)
