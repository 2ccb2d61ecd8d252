import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judged_rows import build_judgments, index_by_product, prepare
from shelfrank.core.errors import InputError
from shelfrank.datasets.splits import assign_folds, select_test_rows

QUERIES = pd.Series([f"mug {index}" for index in range(2000)])


@given(st.lists(st.integers(0, 30), max_size=60), st.integers(2, 5), st.integers(0, 9))
def test_folds_group_queries_regardless_of_order_and_case(query_ids, fold_count, seed):
    query_ids = [*range(fold_count), *query_ids]
    queries = pd.Series([f"{'Mug' if row % 2 else 'mug'} {n}" for row, n in enumerate(query_ids)])
    folds = assign_folds(queries, fold_count, seed)
    assert set(folds) == set(range(fold_count))
    assert pd.Series(folds).groupby(query_ids).nunique().max() == 1
    assert (assign_folds(queries[::-1], fold_count, seed)[::-1] == folds).all()
    assert np.ptp(np.bincount(folds)) <= np.bincount(query_ids).max()


def test_folds_match_recorded_assignment():
    assert assign_folds(QUERIES[:12], 4, 0).tolist() == [0, 2, 3, 3, 0, 3, 1, 1, 2, 0, 2, 1]


def test_seed_changes_folds_and_test_rows():
    assert (assign_folds(QUERIES, 4, 0) != assign_folds(QUERIES, 4, 1)).any()
    assert (select_test_rows(QUERIES, 0.2, 0) != select_test_rows(QUERIES, 0.2, 1)).any()


@pytest.mark.parametrize("fraction", [0, 0.2, 0.5])
def test_selected_fraction_approximates_requested_fraction(fraction):
    assert select_test_rows(QUERIES, fraction, 0).mean() == pytest.approx(fraction, rel=0.1)


@given(st.lists(st.integers(0, 49)))
def test_split_of_query_is_independent_of_other_queries_and_case(indices):
    expected = select_test_rows(QUERIES[:50], 0.2, 0)[indices]
    assert (select_test_rows(QUERIES[indices].str.upper(), 0.2, 0) == expected).all()


@pytest.mark.parametrize("names", [["2", "10", "11"], ["a", "b", "c"], [-1.0, 0.0, 5.0]])
def test_fold_column_determines_folds_and_their_count(names):
    rows = build_judgments(6).assign(CV=np.repeat(names, 8))
    dataset = prepare(rows, "data.fold_column=cv", "data.test_share=0")
    assert index_by_product(dataset)["fold"].tolist() == np.repeat([0, 1, 2], 8).tolist()
    assert dataset.fold_count == 3


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([0] * 5 + [1] * 19, r"1 queries are in more than one fold.*'query 1'.*row 4.*row 5"),
        ([0] * 24, "at least two values"),
        ([0] * 20 + [None] * 4, "4 training rows have no fold in column 'cv'"),
    ],
)
def test_invalid_fold_column_is_rejected(folds, message):
    with pytest.raises(InputError, match=message):
        prepare(build_judgments(6).assign(cv=folds), "data.fold_column=cv", "data.test_share=0")
