"""Pairs with labels and ids, from the parts of a dataset."""

import numpy as np
import pandas as pd

from shelfrank.config.data import DataSettings
from shelfrank.core.errors import InputError
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import (
    GAINS,
    UNLABELED,
    Gains,
    get_label_gains,
    read_label_distributions,
    read_labels,
)
from shelfrank.datasets.pairs import build_pairs
from shelfrank.datasets.parts import TASKS, DatasetPart
from shelfrank.datasets.placeholders import (
    PRODUCT_COLUMNS,
    get_filled_mask,
    warn_skipped_placeholders,
)
from shelfrank.datasets.queries import read_query_ids, warn_reused_ids
from shelfrank.datasets.targets import assign_targets, read_teacher_probabilities
from shelfrank.datasets.user_columns import (
    ENGINE_SCORE_COLUMN,
    read_optional_numbers,
    read_training_columns,
)
from shelfrank.datasets.user_features import FeatureKinds
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.text.arrays import convert_to_series

SOURCE_COLUMNS = ("source_file", "source_row")  # of prepared pairs, as error messages give them


def find_unrated_rows(table: Table, settings: DataSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the rows without a label or a teacher: those with a product, and the others.

    A row with neither a label nor a product is the placeholder of a query without results.
    """
    is_unrated = read_labels(table, "esci_label", settings.labels) == UNLABELED
    if settings.soft_labels:
        is_unrated &= np.isnan(read_teacher_probabilities(table, settings.soft_labels)[:, 0])
    has_product = is_unrated.copy()
    if is_unrated.any():
        has_product[is_unrated] = get_filled_mask(table.filter_rows(is_unrated), PRODUCT_COLUMNS)
    return has_product, is_unrated & ~has_product


def drop_unrated_rows(part: DatasetPart, settings: DataSettings) -> DatasetPart:
    """Return the rows with a label or a teacher, and log the number of the others."""
    table = part.table
    is_unrated, is_placeholder = find_unrated_rows(table, settings)
    if is_unrated.any():
        logger.warning(
            "%s: skipping %d unrated rows, which have no %s (%s)",
            table.origin,
            is_unrated.sum(),
            table.describe_column("esci_label"),
            table.format_rows(is_unrated),
        )
    warn_skipped_placeholders(table, is_placeholder)
    return part.filter_rows(~is_unrated & ~is_placeholder)


def add_judgments(
    pairs: pd.DataFrame, part: DatasetPart, grades: dict[str, str], gains: Gains = GAINS
) -> pd.DataFrame:
    """Add `label`, `gain`, `example_id`, `query_id` and the task flags to the pairs of `part`."""
    table = part.table
    labels = read_labels(table, "esci_label", grades)
    judgments = pairs.assign(
        label=labels,
        gain=get_label_gains(labels, gains),
        example_id=table.get_identifiers("example_id"),
        query_id=convert_to_series(read_query_ids(table)),
        **part.get_task_flags(),
    )
    if part.task:
        judgments["query_key"] = part.task + "\t" + judgments["query_key"]
    warn_reused_ids(judgments, table)
    return judgments


def _build_judged_pairs(
    part: DatasetPart, settings: DataSettings, features: FeatureKinds
) -> pd.DataFrame:
    """Return the pairs of `part` with judgments, TARGET_COLUMNS and SOURCE_COLUMNS."""
    table = part.table
    if part.catalog is None and "product_title" not in table and "product_id" in table:
        raise InputError(
            f"{table.format_missing_column(table.describe_column('product_title'))}; set "
            "columns.product_title to its header, or give a catalog as `products` (on the command "
            "line, --products)"
        )
    pairs = build_pairs(
        table,
        part.catalog,
        allow_empty_products=True,
        features=features,
        allow_missing_features=True,
    )
    pairs = add_judgments(pairs, part, settings.labels, settings.gains)
    targets = read_label_distributions(table, "esci_label", settings.labels)
    pairs = assign_targets(pairs, targets)
    pairs = pairs.assign(source_file=table.origin, source_row=table.get_row_numbers())
    if settings.engine_score:
        pairs[ENGINE_SCORE_COLUMN] = read_optional_numbers(table, settings.engine_score)
    return pairs


def build_training_pairs(
    part: DatasetPart, settings: DataSettings, features: FeatureKinds
) -> pd.DataFrame:
    """Return the judged pairs of `part` that have product text."""
    pairs = _build_judged_pairs(part, settings, features)
    pairs = pairs.assign(**read_training_columns(part.table, settings))
    pairs = pairs.assign(**dict.fromkeys(TASKS, False))  # no submission has a training row
    is_empty = _find_empty_products(pairs, part.table, "skipping %d training pairs")
    return pairs[~is_empty] if is_empty.any() else pairs


def build_test_pairs(
    part: DatasetPart, settings: DataSettings, features: FeatureKinds
) -> pd.DataFrame:
    """Return a pair for every row of `part`, since a submission must have all of them."""
    pairs = _build_judged_pairs(part, settings, features)
    _find_empty_products(pairs, part.table, "scoring %d test pairs")
    return pairs


def _find_empty_products(pairs: pd.DataFrame, table: Table, action: str) -> np.ndarray:
    """Return a mask of the pairs without product text, and log `action` with their count."""
    is_empty = np.all([pairs[name] == "" for name in PRODUCT_TEXT_COLUMNS], axis=0)
    if is_empty.any():
        logger.warning(
            "%s: %s that have no product text (%s)",
            table.origin,
            action % is_empty.sum(),
            table.format_rows(is_empty),
        )
    return is_empty
