"""Statistics of a feature over a pair's list, and the pair's position relative to them."""

import numpy as np

from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.stacking.features import encoder_mean, lexical, term_overlap
from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup

RANK_BINS = 5  # the exact relative rank of the top row would reveal the length of the list
SOURCE_FEATURES = (
    *PROBABILITY_COLUMNS,
    "gain",
    "title_jaccard",
    "query_in_title",
    "rare_terms_in_title",
)
STATISTICS = {
    "query_mean": "Mean of `{}` over the list.",
    "query_std": "Population standard deviation of `{}` over the list.",
    "query_min": "Minimum of `{}` over the list.",
    "query_max": "Maximum of `{}` over the list.",
    "above_mean": "`{}` minus its mean over the list.",
    "rank": "Quintile of `{}` in the list, from 0 (lowest) to 1.",
}


def define_statistics(*feature_names: str) -> dict[str, str]:
    """Return the names and definitions of the columns that `compute_statistics` returns."""
    return {
        f"{name}_{suffix}": definition.format(name)
        for name in feature_names
        for suffix, definition in STATISTICS.items()
    }


def compute_statistics(columns: Columns, group_ids: np.ndarray) -> Columns:
    """Return the `STATISTICS` of each column, for dense `group_ids`. NaN counts as 0.

    No statistic depends on the length of a list: repeating each row changes none. Sums run over
    sorted values, so they are bit-identical for any row order.
    """
    values = np.nan_to_num(np.array(list(columns.values()), np.float64))  # [features, pairs]
    sizes = np.bincount(group_ids)
    starts = sizes.cumsum() - sizes
    order = np.lexsort((values, np.broadcast_to(group_ids, values.shape)))
    sorted_values, sorted_ids = np.take_along_axis(values, order, axis=1), np.sort(group_ids)

    def average_by_list(terms: np.ndarray) -> np.ndarray:
        return np.add.reduceat(terms, starts, axis=1) / sizes

    minimum, maximum = sorted_values[:, starts], sorted_values[:, starts + sizes - 1]
    # Relative to the minimum, so that the mean of equal values is exact.
    mean = minimum + average_by_list(sorted_values - minimum[:, sorted_ids])
    deviation = np.sqrt(average_by_list((sorted_values - mean[:, sorted_ids]) ** 2))

    is_run_start = np.ones(values.shape, bool)  # tied values form a run and get its mean position
    is_run_start[:, 1:] = sorted_values[:, 1:] != sorted_values[:, :-1]
    is_run_start[:, starts] = True
    run_ids = is_run_start.cumsum() - 1
    positions = np.tile(np.arange(len(group_ids)) - starts[sorted_ids] + 0.5, len(values))
    mean_positions = (np.bincount(run_ids, positions) / np.bincount(run_ids))[run_ids]
    rank = np.empty_like(values)
    np.put_along_axis(rank, order, mean_positions.reshape(values.shape) / sizes[sorted_ids], axis=1)

    statistics = {
        "query_mean": mean[:, group_ids],
        "query_std": deviation[:, group_ids],
        "query_min": minimum[:, group_ids],
        "query_max": maximum[:, group_ids],
        "above_mean": values - mean[:, group_ids],
        "rank": np.floor(rank * RANK_BINS) / (RANK_BINS - 1),
    }
    return {
        f"{name}_{suffix}": statistics[suffix][index]
        for index, name in enumerate(columns)
        for suffix in STATISTICS
    }


def compute_list_statistics(context: FeatureContext) -> Columns:
    sources = context.compute_features(encoder_mean.GROUP, term_overlap.GROUP, lexical.GROUP)
    return compute_statistics({name: sources[name] for name in SOURCE_FEATURES}, context.group_ids)


GROUP = FeatureGroup(
    "List statistics",
    define_statistics(*SOURCE_FEATURES),
    compute_list_statistics,
    depends_on_list=True,
)
