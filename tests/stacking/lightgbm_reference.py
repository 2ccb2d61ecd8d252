"""LightGBM itself, as the reference for the NumPy implementations."""

import numpy as np
from joblib import delayed

from shelfrank.core.processes import create_worker_pool
from shelfrank.stacking import boosting

SPECIAL_VALUES = [np.nan, 0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, -0.5, -1, 500, np.inf, -np.inf]


def generate_matrix(rng, row_count):
    """Columns 3 and 4 are categorical; column 0 has no missing value."""
    matrix = rng.normal(size=(row_count, 5)).round(2).astype(np.float32)
    matrix[:, 3:] = rng.integers([4, 70], size=(row_count, 2))
    matrix[:, 1:][rng.random((row_count, 4)) < 0.15] = np.nan
    matrix[rng.random(matrix.shape) < 0.15] = 0
    return matrix


def run_lightgbm(matrix, labels, test_matrix, parameters, pred_contrib=False):
    """Return LightGBM's model text, raw scores or contributions, and gains.

    It runs in a process without torch.
    """

    def train_and_predict():
        import lightgbm

        dataset = lightgbm.Dataset(matrix, labels, categorical_feature=[3, 4])
        booster = lightgbm.train(parameters, dataset, 4)
        scores = booster.predict(
            test_matrix, raw_score=True, pred_contrib=pred_contrib, num_threads=1
        )
        return booster.model_to_string(), scores, booster.feature_importance("gain")

    pool = create_worker_pool(
        2, backend="loky", idle_worker_timeout=boosting.IDLE_WORKER_TIMEOUT_SECONDS
    )
    return pool([delayed(train_and_predict)()])[0]
