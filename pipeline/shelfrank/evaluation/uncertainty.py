"""Confidence intervals and paired tests.

The resampling unit is the query, because the errors of one query's rows are correlated. Each metric
is resampled from its own statistics, sorted by value. Its interval is therefore independent of the
row order, of the queries' ids and text, and of the other outputs that a system has.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.evaluation.metrics import (
    SUMMARY_METRICS,
    QueryStatistics,
    compute_query_statistics,
    fill_task_flags,
    reduce_statistics,
)

SAMPLE_COUNT = 2000
SAMPLES_PER_BATCH = 50
SIGNIFICANCE_LEVEL = 0.05
INTERVAL_QUANTILES = (SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2)
SIGNIFICANT_DECIMALS = 10  # smaller differences of a metric are rounding errors

# Takes a generator and a query count, and returns weights [SAMPLES_PER_BATCH, queries].
type WeightSampler = Callable[[np.random.Generator, int], np.ndarray]


def compute_intervals(rows: pd.DataFrame) -> dict[str, list[float] | None]:
    """Return each metric's 95% bootstrap percentile interval, for an evaluation frame."""
    statistics = compute_query_statistics(fill_task_flags(rows))
    statistics = {
        name: _sort_queries(values) for name, values in statistics.items() if values.any()
    }
    return dict.fromkeys(SUMMARY_METRICS) | {
        metric: _compute_percentile_interval(reduce_statistics(metric, sums))
        for metric, sums in _sample_sums(statistics, _draw_bootstrap_counts).items()
    }


def compare_systems(first: pd.DataFrame, second: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return `compare_statistics` of two evaluation frames that have the same queries."""
    return compare_statistics(
        compute_query_statistics(fill_task_flags(first)),
        compute_query_statistics(fill_task_flags(second)),
    )


def compare_statistics(
    first: QueryStatistics, second: QueryStatistics
) -> dict[str, dict[str, Any]]:
    """Compare two systems on the same queries.

    Returns:
        For each metric that both have: `difference` (first minus second), its 95% bootstrap
        `interval`, and the two-sided `p_value` of a paired permutation test over queries.
    """
    paired, signs = {}, {}
    for metric in first:
        if metric in second and first[metric].any() and second[metric].any():
            # The higher-scoring system goes first, so that exchanging them only negates the result.
            systems = [first[metric], second[metric]]
            is_lower = _subtract_metrics(metric, np.hstack(systems).sum(axis=0)) < 0
            signs[metric] = -1 if is_lower else 1
            paired[metric] = _sort_queries(np.hstack(systems[:: signs[metric]]))
    bootstrap_sums = _sample_sums(paired, _draw_bootstrap_counts)
    swapped_sums = _sample_sums(paired, _draw_swap_flags)

    comparison = {}
    for metric, sign in signs.items():
        sums, swapped = paired[metric].sum(axis=0), swapped_sums[metric]
        difference = _subtract_metrics(metric, sums)
        permuted_sums = sums - swapped + np.roll(swapped, len(sums) // 2, axis=1)
        null_differences = abs(_subtract_metrics(metric, permuted_sums))
        extreme_count = (null_differences >= difference - 10**-SIGNIFICANT_DECIMALS).sum()
        samples = sign * _subtract_metrics(metric, bootstrap_sums[metric])
        comparison[metric] = {
            "difference": float(sign * difference),
            "interval": _compute_percentile_interval(samples),
            "p_value": float(1 + extreme_count) / (1 + SAMPLE_COUNT),
        }
    return comparison


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Holm's adjusted p-values, which bound the probability of any false rejection."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return adjusted.clip(max=1)


def _subtract_metrics(metric: str, paired_sums: np.ndarray) -> np.ndarray:
    """The last axis of `paired_sums` has the first system's statistics, then the second's."""
    first_sums, second_sums = np.split(paired_sums, 2, axis=-1)
    return reduce_statistics(metric, first_sums) - reduce_statistics(metric, second_sums)


def _sort_queries(values: np.ndarray) -> np.ndarray:
    """Return the nonzero rows of `values` [queries, statistics], in lexicographic order."""
    values = values[values.any(axis=1)]
    return values[np.lexsort(np.vstack([values.T, values.T.round(SIGNIFICANT_DECIMALS)]))]


def _sample_sums(statistics: QueryStatistics, draw_weights: WeightSampler) -> QueryStatistics:
    """Return each metric's weighted sums over its queries, as [SAMPLE_COUNT, statistics]."""
    batches: dict[str, list[np.ndarray]] = {metric: [] for metric in statistics}
    for query_count in set(map(len, statistics.values())):
        generator = np.random.default_rng(0)
        for _ in range(SAMPLE_COUNT // SAMPLES_PER_BATCH):
            weights = draw_weights(generator, query_count).astype(float)
            for metric, values in statistics.items():
                if len(values) == query_count:
                    batches[metric].append(weights @ values)
    return {metric: np.vstack(sums) for metric, sums in batches.items()}


def _draw_bootstrap_counts(generator: np.random.Generator, query_count: int) -> np.ndarray:
    samples = generator.integers(query_count, size=(SAMPLES_PER_BATCH, query_count))
    return np.array([np.bincount(sample, minlength=query_count) for sample in samples])


def _draw_swap_flags(generator: np.random.Generator, query_count: int) -> np.ndarray:
    return generator.integers(2, size=(SAMPLES_PER_BATCH, query_count), dtype=bool)


def _compute_percentile_interval(values: np.ndarray) -> list[float]:
    return np.nanquantile(values, INTERVAL_QUANTILES).tolist()
