import numpy as np
import pytest

from shelfrank.stacking import tree_shap
from shelfrank.stacking.tree_shap import TreeExplainer
from shelfrank.stacking.trees import TreeEnsemble
from stacking.lightgbm_reference import SPECIAL_VALUES, generate_matrix, run_lightgbm

MULTICLASS = {"objective": "multiclass", "num_class": 4}


@pytest.mark.parametrize(
    "parameters",
    [
        MULTICLASS | {"num_leaves": 2},
        MULTICLASS | {"num_leaves": 90, "min_data_in_leaf": 1},
        MULTICLASS | {"zero_as_missing": True, "bagging_fraction": 0.5, "bagging_freq": 1},
        MULTICLASS | {"min_data_in_leaf": 1400, "feature_pre_filter": False},  # no split
        {"objective": "regression"},
    ],
)
def test_contributions_equal_lightgbm(parameters, monkeypatch):
    rng = np.random.default_rng(0)
    matrix, test_matrix = generate_matrix(rng, 1500), generate_matrix(rng, 150)
    labels = (np.nan_to_num(matrix, nan=1.5).sum(axis=1) + rng.normal(size=1500)).astype(int) % 4
    is_special = rng.random(test_matrix.shape) < 0.2
    test_matrix[is_special] = rng.choice(SPECIAL_VALUES, is_special.sum())
    parameters = parameters | {"min_data_per_group": 5, "num_threads": 1, "verbosity": -1}
    model_text, expected, _ = run_lightgbm(matrix, labels, test_matrix, parameters, True)
    expected = expected.reshape(len(test_matrix), -1, matrix.shape[1] + 1).transpose(0, 2, 1)

    explainer = TreeExplainer(TreeEnsemble(model_text))
    actual = explainer.compute_contributions(test_matrix)
    np.testing.assert_allclose(actual, expected[:, :-1], atol=1e-12)
    np.testing.assert_allclose(explainer.expected_scores, expected[0, -1], atol=1e-12)
    monkeypatch.setattr(tree_shap, "BLOCK_ROWS", 1)
    np.testing.assert_array_equal(explainer.compute_contributions(test_matrix[-3:]), actual[-3:])
