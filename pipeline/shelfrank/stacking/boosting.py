"""Fitting LightGBM's trees in a worker process.

LightGBM and torch each load an OpenMP runtime, and two runtimes in one process crash on macOS.
The calling process may have imported torch, so only the worker imports LightGBM.
"""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import numpy as np
from joblib import delayed

from shelfrank.core.hardware import count_usable_cores
from shelfrank.core.logging import create_progress_bar, logger
from shelfrank.core.processes import create_worker_pool

EARLY_STOPPING_ROUNDS = 30
ROWS_PER_THREAD = 2000  # below this, waking a thread costs more than it saves
# joblib reuses workers between pools with equal options. This value differs from its default, so
# these workers have run no other task, which could have imported torch.
IDLE_WORKER_TIMEOUT_SECONDS = 60
FIXED_PARAMETERS = {
    "objective": "multiclass",
    "extra_trees": True,  # random thresholds overfit less on a few thousand rows
    "lambda_l2": 10.0,
    "feature_fraction": 0.5,
    "max_bin": 63,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True)
class BoostingTask:
    """The data and the parameters of a cross-validated fit."""

    matrix: np.ndarray  # [rows, features]
    labels: np.ndarray
    sample_weights: np.ndarray
    base_logits: np.ndarray  # [rows, classes]; the trees' output is added to them
    splits: list[tuple[np.ndarray, np.ndarray]]  # the training and validation rows of each fold
    feature_names: list[str]  # percent-encoded in the model, since LightGBM refuses punctuation
    categorical_features: list[str]
    parameters: dict[str, Any]  # LightGBM's, in addition to FIXED_PARAMETERS
    max_rounds: int


def fit_trees(task: BoostingTask) -> tuple[str, list[str]]:
    """Select the number of rounds by cross-validation, then fit on all rows.

    Returns:
        The model of all rows and the model of each split, in LightGBM's text format.
    """
    thread_count = min(count_usable_cores(), 1 + len(task.matrix) // ROWS_PER_THREAD)
    # With a process count of 1, joblib would run the task in this process.
    pool = create_worker_pool(2, backend="loky", idle_worker_timeout=IDLE_WORKER_TIMEOUT_SECONDS)
    (models,) = pool([delayed(_run_lightgbm)(task, thread_count, logger.getEffectiveLevel())])
    return models


def _run_lightgbm(task: BoostingTask, thread_count: int, log_level: int) -> tuple[str, list[str]]:
    import lightgbm

    logger.setLevel(log_level)  # it enables the progress bars
    parameters = {
        **FIXED_PARAMETERS,
        **task.parameters,
        "num_class": task.base_logits.shape[1],
        "num_threads": thread_count,
    }
    dataset = lightgbm.Dataset(
        task.matrix,
        task.labels,
        weight=task.sample_weights,
        init_score=task.base_logits,
        feature_name=[quote(name, safe="") for name in task.feature_names],
        categorical_feature=[task.feature_names.index(n) for n in task.categorical_features],
        free_raw_data=False,
    )
    with create_progress_bar("stacker", task.max_rounds, "round") as progress_bar:
        result: dict[str, Any] = lightgbm.cv(
            parameters,
            dataset,
            task.max_rounds,
            folds=task.splits,
            callbacks=[
                lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False),
                lambda _: progress_bar.update(),
            ],
            return_cvbooster=True,
        )
    round_count = result["cvbooster"].best_iteration
    round_count = round_count if round_count > 0 else task.max_rounds
    fold_models = [booster.model_to_string(round_count) for booster in result["cvbooster"].boosters]
    del result
    with create_progress_bar("stacker, all rows", round_count, "round") as progress_bar:
        booster = lightgbm.train(
            parameters, dataset, round_count, callbacks=[lambda _: progress_bar.update()]
        )
    return booster.model_to_string(), fold_models
