"""The columns that the `data` settings name: features, engine score, ratings, teacher and folds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shelfrank.config.data import DataSettings
from shelfrank.core.errors import InputError, SettingsError
from shelfrank.core.logging import logger
from shelfrank.datasets.parts import DatasetPart, format_origins
from shelfrank.datasets.targets import TEACHER_COLUMNS, read_teacher_probabilities
from shelfrank.datasets.user_features import (
    FeatureKinds,
    detect_feature_kind,
    find_user_column,
    read_categories,
)
from shelfrank.tables.columns import Table
from shelfrank.tables.names import normalize_header
from shelfrank.tables.numbers import read_numbers

ENGINE_SCORE_COLUMN = "engine_score"
RATING_COLUMN = "rating"


def resolve_feature_kinds(
    names: Sequence[str], train: list[DatasetPart], test: list[DatasetPart], settings: DataSettings
) -> FeatureKinds:
    """Validate the features `names`, and determine their kinds from the training rows.

    Raises:
        InputError: A feature is absent from all training tables or from all test tables, or empty.
        SettingsError: A feature is repeated, or is the label, rating, teacher, split or fold.
    """
    keys = [*map(normalize_header, names)]
    if repeated := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise SettingsError(f"data.features: '{repeated[0]}' is listed more than once")
    for name in settings.categorical_features:
        if normalize_header(name) not in keys:
            raise SettingsError(f"data.categorical_features: '{name}' is not in data.features")
    if not names:
        return {}
    for name in names:
        for parts in filter(None, (train, test)):
            _check_feature(name, parts, settings)
    categorical_keys = {*map(normalize_header, settings.categorical_features)}
    catalog_rows = [part.catalog.find_rows(part.table) if part.catalog else None for part in train]
    kinds: FeatureKinds = {}
    for name, key in zip(names, keys, strict=True):
        columns = [
            find_user_column(name, part.table, part.catalog, rows)
            for part, rows in zip(train, catalog_rows, strict=True)
        ]
        kind = detect_feature_kind(name, [column for column in columns if column is not None])
        kinds[name] = "categorical" if key in categorical_keys else kind
    return kinds


def _check_feature(name: str, parts: list[DatasetPart], settings: DataSettings) -> None:
    lacking_parts = []
    for part in parts:
        if part.catalog is not None and part.catalog.has_column(name):
            continue
        if (column := part.table.select_column(name)) is None:
            lacking_parts.append(part)
        elif role := _find_reserved_role(column.describe_column(name), part.table, settings):
            raise SettingsError(
                f"data.features: '{name}' is the {role} column of {part.table.origin}, which is "
                "unknown when new pairs are scored; remove it from data.features"
            )
    if len(lacking_parts) == len(parts):
        table, catalog = parts[0].table, parts[0].catalog
        catalog_note = f"; {catalog.format_missing_column(name)}" if catalog else ""
        raise InputError(f"data.features: {table.format_missing_column(name)}{catalog_note}")
    if lacking_parts:
        logger.warning(
            "%s: has no column '%s', so that feature is missing in its rows",
            *(format_origins(lacking_parts), name),
        )


def _find_reserved_role(header: str, table: Table, settings: DataSettings) -> str | None:
    headers_by_role: dict[str, Sequence[str | None]] = {
        "label": [table.get_header("esci_label"), "esci_label"],
        "split": [table.get_header("split")],
        "data.ratings": [settings.ratings],
        "data.soft_labels": settings.soft_labels or [],
        "data.fold_column": [settings.fold_column],
    }
    for role, headers in headers_by_role.items():
        if any(other and normalize_header(other) == normalize_header(header) for other in headers):
            return role
    return None


def require_configured_columns(
    train: list[DatasetPart], test: list[DatasetPart], settings: DataSettings
) -> None:
    """Raise InputError if no table has a column that `settings` name, other than a feature."""
    requirements = [
        ("data.engine_score", settings.engine_score, [*train, *test]),
        ("data.ratings", settings.ratings, train),
        *(("data.soft_labels", header, train) for header in settings.soft_labels or ()),
    ]
    for setting, header, parts in requirements:
        if header and parts and all(part.table.select_column(header) is None for part in parts):
            parts[0].table.require_column(header, setting)


def read_optional_numbers(table: Table, header: str) -> np.ndarray:
    """Return the numbers under `header`, which are all NaN if `table` lacks the column."""
    column = table.select_column(header)
    return np.full(len(table), np.nan) if column is None else read_numbers(column, header)


def read_training_columns(
    table: Table, settings: DataSettings
) -> dict[str, np.ndarray | pd.Series]:
    """Return the rating, the teacher's probabilities and the fold name, where they are set."""
    columns: dict[str, np.ndarray | pd.Series] = {}
    if settings.ratings:
        columns[RATING_COLUMN] = read_optional_numbers(table, settings.ratings)
    if settings.soft_labels:
        probabilities = read_teacher_probabilities(table, settings.soft_labels)
        columns |= zip(TEACHER_COLUMNS, probabilities.T, strict=True)
    if header := settings.fold_column:
        column = table.require_column(header, "data.fold_column")
        columns["fold"] = read_categories(column, header)
        if (is_empty := columns["fold"] == "").any():
            raise InputError(
                f"{table.origin}: {is_empty.sum()} training rows have no fold in column "
                f"'{column.describe_column(header)}' ({table.format_rows(is_empty)})"
            )
    return columns
