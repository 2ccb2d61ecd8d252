import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.training.sampling import shuffle_lists


@given(st.lists(st.integers(0, 6), min_size=2), st.integers(2, 9), st.integers(0, 99))
def test_shuffle_is_a_permutation_with_few_query_changes(group_ids, list_size, seed):
    group_ids, rows = np.array(group_ids), np.arange(1, len(group_ids))
    order = shuffle_lists(group_ids, list_size, np.random.default_rng(seed), rows)
    assert sorted(order) == rows.tolist()
    run_count = np.ceil(np.bincount(group_ids[rows]) / list_size).sum()
    assert np.count_nonzero(np.diff(group_ids[order])) < run_count


def test_runs_of_one_query_are_spread_over_the_epoch():
    group_ids = np.repeat([0, 1], 400)
    order = shuffle_lists(group_ids, 8, np.random.default_rng(0), np.arange(800))
    assert 0.3 < group_ids[order[:400]].mean() < 0.7
