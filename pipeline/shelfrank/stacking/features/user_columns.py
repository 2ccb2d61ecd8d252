"""The user's own columns (`data.features`), and their values relative to a pair's list."""

from functools import cache, partial

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import compute_expected_gain
from shelfrank.datasets.user_features import FEATURE_PREFIX, FeatureKinds
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup
from shelfrank.stacking.features.list_statistics import compute_statistics
from shelfrank.stacking.pair_text import (
    TextColumn,
    contains_substrings,
    divide_or_nan,
    to_object_array,
)
from shelfrank.stacking.phrases import stem_word

MAX_MAGNITUDE = 1e15  # its square is finite in float32
GAIN_UNITS = 2**20  # gains are rounded to multiples of its inverse, so their sums are exact


def _compute_numbers(column: str, context: FeatureContext) -> Columns:
    values = context.text.pairs[column].to_numpy(np.float64).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    return {column: values, f"{column}:log": np.sign(values) * np.log1p(np.abs(values))}


def _compare_numbers(column: str, context: FeatureContext) -> Columns:
    values = _compute_numbers(column, context)[column]
    ranks, z_scores = np.full((2, len(values)), np.nan)
    if len(rows := np.flatnonzero(~np.isnan(values))):
        group_ids = np.unique(context.group_ids[rows], return_inverse=True)[1]
        statistics = compute_statistics({"value": values[rows]}, group_ids)
        ranks[rows] = statistics["value_rank"]
        z_scores[rows] = divide_or_nan(
            statistics["value_above_mean"], statistics["value_query_std"]
        )
    return {f"{column}:rank": ranks, f"{column}:z_score": z_scores}


def _get_categories(column: str, context: FeatureContext) -> Columns:
    return {column: _normalize_categories(column, context)}


def _normalize_categories(column: str, context: FeatureContext) -> np.ndarray:
    values = TextColumn(context.text.pairs[column])
    return values.normalized[values.codes]


def _match_categories(column: str, context: FeatureContext) -> Columns:
    values, entries = _normalize_categories(column, context), context.text.query_terms
    stems = to_object_array(map(stem_word, entries.distinct_terms))[entries.term_codes]
    fractions = entries.average_by_pair(contains_substrings(values[entries.rows], stems))
    return {f"{column}:query_match": np.where(values == "", np.nan, fractions)}


def _compare_categories(column: str, context: FeatureContext) -> Columns:
    values, group_ids = _normalize_categories(column, context), context.group_ids
    keys = pd.factorize(group_ids * len(values) + pd.factorize(values)[0])[0]
    gains = (compute_expected_gain(context.encoder_mean) * GAIN_UNITS).round() / GAIN_UNITS
    peer_counts, peer_gains = np.bincount(keys)[keys] - 1, np.bincount(keys, gains)[keys] - gains
    other_gains = np.bincount(group_ids, gains)[group_ids] - gains
    features = {
        "list_fraction": divide_or_nan(peer_counts, context.list_sizes - 1),
        "gain_fraction": divide_or_nan(peer_gains, other_gains),
        "mean_gain": divide_or_nan(peer_gains, peer_counts),
    }
    return {f"{column}:{name}": np.where(values == "", np.nan, v) for name, v in features.items()}


@cache
def create_column_groups(name: str, kind: str) -> tuple[FeatureGroup, ...]:
    """Return the feature groups of the user's column `name`."""
    column = FEATURE_PREFIX + name
    if kind == "numeric":
        values = {
            column: "The value.",
            f"{column}:log": "`log(1 + abs(value))`, with the value's sign.",
        }
        comparisons = {
            f"{column}:rank": "Quintile among the list's values, from 0 (lowest) to 1.",
            f"{column}:z_score": "Standard deviations above the mean of the list's values.",
        }
        return (
            FeatureGroup("A numeric column", values, partial(_compute_numbers, column)),
            FeatureGroup(
                "A numeric column in its list",
                comparisons,
                partial(_compare_numbers, column),
                depends_on_list=True,
            ),
        )
    matches = {f"{column}:query_match": "Fraction of the query's stems that occur in the value."}
    comparisons = {
        f"{column}:list_fraction": "Fraction of the list's other pairs that have the same value.",
        f"{column}:gain_fraction": "The same fraction, with each pair weighted by its `gain`.",
        f"{column}:mean_gain": "Mean `gain` of the list's other pairs that have the same value.",
    }
    return (
        FeatureGroup(
            "A categorical column",
            {column: "The value, as normalized text."},
            partial(_get_categories, column),
            is_categorical=True,
        ),
        FeatureGroup(
            "A categorical column and the query", matches, partial(_match_categories, column)
        ),
        FeatureGroup(
            "A categorical column in its list",
            comparisons,
            partial(_compare_categories, column),
            depends_on_list=True,
        ),
    )


def list_user_groups(kinds: FeatureKinds) -> list[FeatureGroup]:
    """Return the feature groups of all of the user's columns, ordered by name."""
    return [group for name in sorted(kinds) for group in create_column_groups(name, kinds[name])]
