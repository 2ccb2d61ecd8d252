"""The user's own columns as features: the `feature:<name>` columns of pairs."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.catalog import Catalog
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table
from shelfrank.tables.numbers import parse_numbers, read_numbers
from shelfrank.text.arrays import STRING_DTYPE, convert_to_series, map_distinct_texts

FEATURE_PREFIX = "feature:"
MIN_NUMERIC_FRACTION = 0.5  # of the non-missing cells; a numeric feature has more numbers than this

type FeatureKind = Literal["numeric", "categorical"]
type FeatureKinds = dict[str, FeatureKind]

_CATEGORY_HINT = "; for categories, train with the column in data.categorical_features"
_INTEGRAL_DECIMAL = re.compile(r"(-?[0-9]+)\.0")


def get_feature_kinds(pairs: pd.DataFrame) -> FeatureKinds:
    """Return the kind of each feature that `pairs` have, by its name in `data.features`."""
    return {
        column.removeprefix(FEATURE_PREFIX): "numeric" if dtype.kind == "f" else "categorical"
        for column, dtype in pairs.dtypes.items()
        if column.startswith(FEATURE_PREFIX)
    }


def find_user_column(
    name: str, table: Table, catalog: Catalog | None, catalog_rows: np.ndarray | None
) -> Table | None:
    """Return a table with column `name` for each row of `table`, or None if there is none.

    As for product text, the catalog's column has priority.
    """
    if catalog is not None and catalog.has_column(name):
        assert catalog_rows is not None
        return catalog.take_column(name, catalog_rows)
    return table.select_column(name)


def detect_feature_kind(name: str, columns: Sequence[Table]) -> FeatureKind:
    """Return "numeric" if most non-missing cells of column `name` of `columns` are numbers.

    Raises:
        InputError: Every cell is missing.
    """
    number_count = text_count = 0
    for column in columns:
        parsed = parse_numbers(column, name)
        number_count += (~np.isnan(parsed.values) | parsed.is_ambiguous).sum()
        text_count += parsed.is_invalid.sum()
    if not number_count + text_count:
        raise InputError(
            f"{columns[0].origin}: column '{columns[0].describe_column(name)}' is empty in every "
            "training row; remove it from data.features"
        )
    is_numeric = number_count > MIN_NUMERIC_FRACTION * (number_count + text_count)
    return "numeric" if is_numeric else "categorical"


def read_feature_columns(
    features: FeatureKinds,
    table: Table,
    catalog: Catalog | None,
    catalog_rows: np.ndarray | None,
    allow_missing: bool,
) -> dict[str, np.ndarray | pd.Series]:
    """Return the `feature:<name>` columns for the rows of `table`.

    Raises:
        InputError: A column is absent and `allow_missing` is false, or a cell of a numeric
            feature is not a number.
    """
    catalog_names = {name for name in features if catalog and catalog.has_column(name)}
    missing = [n for n in features if n not in catalog_names and table.select_column(n) is None]
    if missing and len(table) and not allow_missing:
        origin = table.origin if catalog is None else f"{table.origin} and {catalog.origin}"
        raise InputError(
            f"{origin}: missing column {format_sample_values(missing, len(missing))}, which the "
            "model was trained with as a feature; add it, or use allow_missing_fields (on the "
            "command line, --allow-missing-fields) to score without it"
        )

    def read_feature(name: str, kind: FeatureKind) -> np.ndarray | pd.Series:
        if kind == "numeric" and name in catalog_names:
            assert catalog is not None and catalog_rows is not None
            return catalog.take_numbers(name, catalog_rows, _CATEGORY_HINT)
        column = find_user_column(name, table, catalog, catalog_rows)
        if kind == "numeric":
            if column is None:
                return np.full(len(table), np.nan)
            return read_numbers(column, name, _CATEGORY_HINT)
        if column is None:
            return pd.Series("", range(len(table)), STRING_DTYPE)
        return read_categories(column, name)

    return {FEATURE_PREFIX + name: read_feature(name, kind) for name, kind in features.items()}


def read_categories(table: Table, name: str) -> pd.Series:
    """Return column `name` as text that does not depend on the file format; "" if missing."""
    return convert_to_series(map_distinct_texts(_normalize_category, table.get_array(name)))


def _normalize_category(text: str) -> str:
    text = text.strip()
    if (keyword := text.lower()) in NULL_SPELLINGS:
        return ""
    if keyword in ("true", "false"):  # JSON, pandas and spreadsheets each have their own case
        return keyword
    match = _INTEGRAL_DECIMAL.fullmatch(text)  # pandas writes 7.0 if the column has a missing value
    return match[1] if match else text
