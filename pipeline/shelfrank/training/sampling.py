"""The order of the rows in an epoch."""

import numpy as np


def shuffle_lists(
    group_ids: np.ndarray, list_size: int, generator: np.random.Generator, rows: np.ndarray
) -> np.ndarray:
    """Return `rows` as shuffled runs, each of up to `list_size` random rows of one group."""
    rows = generator.permutation(rows)
    rows = rows[np.argsort(group_ids[rows], kind="stable")]
    sorted_ids = group_ids[rows]
    positions = np.arange(len(rows)) - np.searchsorted(sorted_ids, sorted_ids)
    run_ids = np.cumsum(positions % list_size == 0) - 1
    return rows[np.argsort(generator.permutation(run_ids[-1] + 1)[run_ids], kind="stable")]
