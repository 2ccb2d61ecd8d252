"""Calling the user's feature function on the rows of a dataset."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.datasets.input_rows import STANDARD_COLUMNS, concatenate_tables
from shelfrank.datasets.parts import DatasetLayout, DatasetPart
from shelfrank.tables.cells import NULL_SPELLINGS
from shelfrank.tables.columns import Table
from shelfrank.tables.names import normalize_header

type FeatureFunction = Callable[[pd.DataFrame], pd.DataFrame]


def apply_feature_function(layout: DatasetLayout, function: FeatureFunction) -> DatasetLayout:
    """Call `function` once on all rows, and return `layout` with the new columns in its tables.

    Raises:
        InputError: The result is not a DataFrame of new columns with one row per input row.
    """
    rows = concatenate_tables([_join_catalog(part) for part in layout.parts])
    features = _validate_result(function(rows.copy()), rows)
    stops = iter(np.cumsum([len(part.table) for part in layout.parts]))

    def add_features(part: DatasetPart) -> DatasetPart:
        stop = next(stops)
        columns = features.iloc[stop - len(part.table) : stop].reset_index(drop=True)
        return replace(part, table=part.table.add_columns(columns))

    train, test, unsplit = (
        [*map(add_features, parts)] for parts in (layout.train, layout.test, layout.unsplit)
    )
    return DatasetLayout(train, test, unsplit, features)


def _join_catalog(part: DatasetPart) -> Table:
    table = _convert_numeric_text(part.table)
    if part.catalog is None:
        return table
    columns = _convert_numeric_text(part.catalog.join_columns(part.table)).frame
    # The pairs retain their ids, labels and locales; for other columns, the catalog has priority.
    own_headers = {
        normalize_header(table.get_header(name))
        for name in ("query", "query_id", "product_id", "locale", "esci_label", "split")
        if name in table
    }
    label_key = normalize_header(table.get_header("esci_label"))
    columns = columns.rename(
        columns=lambda h: f"catalog_{h}" if normalize_header(h) == label_key else h
    )
    columns = columns.loc[:, [normalize_header(h) not in own_headers for h in columns.columns]]
    for header in columns.columns:
        table = table.drop_column(header)
    return table.add_columns(columns)


def _convert_numeric_text(table: Table) -> Table:
    """Convert text columns of plain numbers, since the cells of a text file are read as strings."""
    standard_headers = {table.get_header(name) for name in STANDARD_COLUMNS}
    frame = table.frame.copy(deep=False)
    for index, (header, cells) in enumerate(table.frame.items()):
        is_text = cells.dtype == "str" and str(header) not in standard_headers
        if is_text and not cells.str.match("0[0-9]").any():  # 007 is a code
            with suppress(ValueError):
                cells = cells.mask(cells.str.strip().str.lower().isin(NULL_SPELLINGS))
                frame.isetitem(index, pd.to_numeric(cells))
    return table.replace_frame(frame)


def _validate_result(result: Any, rows: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame):
        raise InputError(f"feature_function must return a DataFrame, got {type(result).__name__}")
    if len(result) != len(rows) or not rows.index.isin(result.index).all():
        raise InputError(
            f"feature_function must return one row for each of the {len(rows)} input rows, under "
            f"the input's index; got {len(result)} rows with the index "
            f"{format_sample_values(result.index)}"
        )
    result = result.reindex(rows.index).rename(columns=str)
    if result.columns.has_duplicates:
        repeated = result.columns[result.columns.duplicated()]
        raise InputError(f"feature_function returned {format_sample_values(repeated)} twice")
    # `rows.assign(...)` returns the input columns too.
    unchanged = [name for name in result if name in rows and result[name].equals(rows[name])]
    result = result.drop(columns=unchanged)
    input_keys = {*map(normalize_header, rows.columns)}
    if existing := [name for name in result if normalize_header(name) in input_keys]:
        raise InputError(
            f"feature_function changed the input column {format_sample_values(existing)}; return "
            "the new values under another name"
        )
    if result.columns.empty:
        raise InputError("feature_function returned no new column")
    return result
