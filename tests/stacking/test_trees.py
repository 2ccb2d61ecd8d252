import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from shelfrank.core.errors import ModelFileError
from shelfrank.stacking import trees
from shelfrank.stacking.trees import TreeEnsemble
from stacking.lightgbm_reference import SPECIAL_VALUES, generate_matrix, run_lightgbm

SAVED_TREES = Path(__file__).parents[1] / "saved/relevance-2/model/stacker/trees.txt"


@settings(max_examples=25)
@given(
    seed=st.integers(0, 1000),
    leaf_count=st.integers(2, 130),
    min_leaf_rows=st.sampled_from([1, 30]),
    missing=st.sampled_from([{}, {"zero_as_missing": True}, {"use_missing": False}]),
    row_count=st.integers(1, 200),
)
@example(seed=0, leaf_count=400, min_leaf_rows=1, missing={}, row_count=1100)
@example(seed=0, leaf_count=7, min_leaf_rows=1400, missing={}, row_count=3)  # no split is possible
def test_raw_scores_equal_lightgbm(seed, leaf_count, min_leaf_rows, missing, row_count):
    rng = np.random.default_rng(seed)
    matrix, test_matrix = generate_matrix(rng, 1500), generate_matrix(rng, row_count)
    labels = (np.nan_to_num(matrix, nan=1.5).sum(axis=1) + rng.normal(size=1500)).astype(int) % 4
    is_special = rng.random(test_matrix.shape) < 0.2
    test_matrix[is_special] = rng.choice(SPECIAL_VALUES, is_special.sum())
    parameters = missing | {
        "objective": "multiclass",
        "num_class": 4,
        "num_leaves": leaf_count,
        "min_data_in_leaf": min_leaf_rows,
        "min_data_per_group": 5,
        "feature_pre_filter": False,
        "num_threads": 1,
        "verbosity": -1,
    }
    model_text, expected, gains = run_lightgbm(matrix, labels, test_matrix, parameters)
    ensemble = TreeEnsemble(model_text)
    np.testing.assert_array_equal(ensemble.predict(test_matrix), expected)
    np.testing.assert_allclose(ensemble.feature_gains, gains, rtol=1e-5)


def test_block_sizes_and_threads_change_no_bit(monkeypatch):
    ensemble = TreeEnsemble(SAVED_TREES.read_text("utf-8"))
    matrix = np.random.default_rng(0).random((300, len(ensemble.feature_names)), np.float32)
    expected = ensemble.predict(matrix)
    np.testing.assert_array_equal(ensemble.predict(matrix[-1:]), expected[-1:])
    for name, value in {"BLOCK_ROWS": 70, "BLOCK_CELLS": 1, "MIN_WORK_PER_THREAD": 1}.items():
        monkeypatch.setattr(trees, name, value)
    np.testing.assert_array_equal(ensemble.predict(matrix, max_threads=2), expected)


def test_memory_is_bounded_for_many_large_trees():
    rng = np.random.default_rng(0)
    matrix = generate_matrix(rng, 1500)
    parameters = {"objective": "multiclass", "num_class": 4, "num_leaves": 63, "verbosity": -1}
    parameters |= {"min_data_in_leaf": 1, "num_threads": 1}
    model_text, scores, _ = run_lightgbm(matrix, rng.integers(4, size=1500), matrix, parameters)
    header, marker, rest = model_text.partition("Tree=0")
    body, terminator, _ = rest.partition("end of trees")
    ensemble = TreeEnsemble(header + (marker + body) * 500 + terminator)
    assert ensemble.leaf_values.shape == (8000, 63)
    tracemalloc.start()
    try:
        actual, (_, peak_bytes) = ensemble.predict(matrix), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 32 * 2**20
    np.testing.assert_allclose(actual, 500 * scores)


def test_truncated_model_raises_model_file_error():
    model_text = SAVED_TREES.read_text("utf-8")
    with pytest.raises(ModelFileError, match="not a complete"):
        TreeEnsemble(model_text[: len(model_text) // 2])
