"""*Pairs*: the cleaned form of a user's table, which training and scoring both read.

Pairs are a DataFrame of strings with the columns `query`, `query_key` (see `queries`), `locale`,
`product_id` and PRODUCT_TEXT_COLUMNS. A column that the source lacks is empty. The user's features
are further columns; see `user_features`.
"""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.queries import build_query_keys, read_query_ids
from shelfrank.datasets.user_features import FeatureKinds, read_feature_columns
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.tables.memory import release_arrow_memory
from shelfrank.tables.names import Headers
from shelfrank.text.arrays import (
    EMPTY_STRING,
    clean_texts,
    convert_to_array,
    convert_to_dataframe,
    get_empty_mask,
)

CONTENT_COLUMNS = ("query", "locale", "product_id", *PRODUCT_TEXT_COLUMNS)
BODY_COLUMNS = ("product_bullet_point", "product_description")
CHUNK_ROWS = 50_000


def build_pairs(
    table: Table,
    catalog: Catalog | None = None,
    required_fields: Iterable[str] = (),
    *,
    trained_headers: Headers | None = None,
    allow_empty_products: bool = False,
    features: FeatureKinds | None = None,
    allow_missing_features: bool = False,
) -> pd.DataFrame:
    """Return one pair for each row of `table`.

    Args:
        table: The rows, with `query` and either `product_title` or `product_id`.
        catalog: The product text by id. Fields that it lacks are read from `table`.
        required_fields: Product text columns that `table` or `catalog` must have. Their cells may
            be empty.
        trained_headers: The training data's header of each column, for error messages.
        allow_empty_products: Whether a pair may have no text in any product field.
        features: The columns of `catalog` or `table` to read as `feature:<name>`.
        allow_missing_features: Whether an absent feature column is read as missing values.

    Raises:
        InputError: A column is missing, a query is empty, a product is unknown or has no text, or
            a cell of a numeric feature is not a number.
    """
    table.require("query", "product_title" if catalog is None else "product_id")
    _require_fields(table, catalog, required_fields, trained_headers or {})
    empty_column = pyarrow.repeat(EMPTY_STRING, len(table))

    def read_column(name: str) -> pyarrow.Array:
        return table.get_array(name) if name in table else empty_column

    queries = read_column("query")
    table.require_values("query", get_empty_mask(compute.utf8_trim_whitespace(queries)))
    columns = {
        "query": clean_texts(queries),
        "locale": compute.utf8_lower(compute.utf8_trim_whitespace(read_column("locale"))),
        "product_id": compute.utf8_trim_whitespace(read_column("product_id")),
    }
    catalog_texts, catalog_rows = {}, None
    if catalog is not None:
        catalog_rows = catalog.find_rows(table)
        catalog_texts = _take_catalog_texts(catalog, catalog_rows)
        if "locale" not in table and catalog.locales is not None:
            columns["locale"] = convert_to_array(catalog.locales).take(catalog_rows)
    for name in PRODUCT_TEXT_COLUMNS:
        if name in catalog_texts:
            columns[name] = catalog_texts[name]
        else:
            columns[name] = clean_texts(read_column(name)) if name in table else empty_column
    if not allow_empty_products:
        _require_product_text(table, columns)
    columns["query_key"] = build_query_keys(
        read_query_ids(table), columns["locale"], columns["query"]
    )
    pairs = convert_to_dataframe(columns)
    if not features:
        return pairs
    values = read_feature_columns(features, table, catalog, catalog_rows, allow_missing_features)
    return pd.concat([pairs, pd.DataFrame(values, pairs.index)], axis=1)


def _take_catalog_texts(catalog: Catalog, rows: np.ndarray) -> dict[str, pyarrow.Array]:
    """Return the cleaned fields of catalog `rows`, cleaning each product once."""
    distinct_rows, positions = np.unique(rows, return_inverse=True)
    columns = {}
    for name, texts in catalog.texts.items():
        columns[name] = clean_texts(convert_to_array(texts).take(distinct_rows)).take(positions)
        release_arrow_memory(columns[name])
    return columns


def _require_fields(
    table: Table, catalog: Catalog | None, fields: Iterable[str], trained_headers: Headers
) -> None:
    catalog_fields = {} if catalog is None else catalog.texts
    missing = [name for name in fields if name not in table and name not in catalog_fields]
    if missing:
        headers = [trained_headers.get(name) or table.describe_column(name) for name in missing]
        origin = table.origin if catalog is None else f"{table.origin} and {catalog.origin}"
        keys = ", ".join(f"columns.{name}" for name in missing)
        hint = f", set {keys} to its header," if table.configurable_names else ""
        raise InputError(
            f"{origin}: missing column {format_sample_values(headers, len(headers))}, which the "
            f"model was trained with; add it{hint} or use allow_missing_fields (on the command "
            "line, --allow-missing-fields) to score without it"
        )


def _require_product_text(table: Table, columns: dict[str, pyarrow.Array]) -> None:
    is_empty = np.all([get_empty_mask(columns[name]) for name in PRODUCT_TEXT_COLUMNS], axis=0)
    if is_empty.any():
        ids = [text for text in columns["product_id"].filter(is_empty).unique().to_pylist() if text]
        products = f"; {table.describe_column('product_id')} {format_sample_values(ids)}"
        raise InputError(
            f"{table.origin}: {is_empty.sum()} pairs have no product text "
            f"({table.format_rows(is_empty)}{products if ids else ''}); give each a "
            f"{table.describe_column('product_title')} or remove its row"
        )


def list_product_fields(pairs: pd.DataFrame) -> list[str]:
    """Return the PRODUCT_TEXT_COLUMNS that have text in at least one of `pairs`."""
    return [name for name in PRODUCT_TEXT_COLUMNS if (pairs[name] != "").any()]


def get_group_ids(pairs: pd.DataFrame) -> np.ndarray:
    """Return each pair's query as an integer from 0, in order of first occurrence."""
    return pairs["query_key"].factorize()[0]


def drop_body_columns(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return `pairs` without BODY_COLUMNS, which take most of their memory."""
    return pairs.drop(columns=list(BODY_COLUMNS), errors="ignore")


def get_locale_mask(locales: list[str] | None, pairs: pd.DataFrame) -> np.ndarray:
    """Return whether each pair is in `locales`. None selects every locale."""
    if locales is None:
        return np.ones(len(pairs), bool)
    return pairs["locale"].isin(locales).to_numpy()


def require_locale_coverage(encoder_locales: list[list[str] | None], pairs: pd.DataFrame) -> None:
    """Raise InputError if a pair is in the locales of no encoder."""
    is_covered = np.any([get_locale_mask(locales, pairs) for locales in encoder_locales], axis=0)
    if not is_covered.all():
        uncovered = pairs["locale"][~is_covered]
        raise InputError(
            f"no encoder covers locale {format_sample_values(uncovered.unique())} "
            f"({len(uncovered)} pairs)"
        )


def chunk_by_query(group_ids: np.ndarray, chunk_rows: int | None = None) -> list[np.ndarray]:
    """Return row indices in chunks of about `chunk_rows` (or CHUNK_ROWS) with whole groups."""
    chunk_rows = chunk_rows or CHUNK_ROWS
    order = np.argsort(group_ids, kind="stable")
    sorted_ids = group_ids[order]
    starts = np.searchsorted(sorted_ids, sorted_ids[chunk_rows::chunk_rows])
    return np.split(order, np.unique(starts[starts > 0]))


def hash_rows(pairs: pd.DataFrame, columns: tuple[str, ...] = CONTENT_COLUMNS) -> np.ndarray:
    """Return a 64-bit hash of each row's values in `columns`."""
    return np.concatenate(
        [
            pd.util.hash_pandas_object(chunk, index=False, categorize=False)
            for chunk in _iterate_chunks(pairs, columns)
        ]
    )


def hash_columns(pairs: pd.DataFrame, columns: tuple[str, ...]) -> str:
    """Return the SHA-256 digest of `hash_rows`."""
    return hashlib.sha256(hash_rows(pairs, columns).tobytes()).hexdigest()


def _iterate_chunks(pairs: pd.DataFrame, columns: tuple[str, ...]) -> Iterator[pd.DataFrame]:
    """Yield at least one chunk. Python strings take several times the memory of Arrow's."""
    selection = pairs[list(columns)]
    for start in range(0, max(1, len(pairs)), CHUNK_ROWS):
        yield selection[start : start + CHUNK_ROWS]
