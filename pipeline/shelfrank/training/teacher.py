"""Training targets from a teacher's probabilities, calibrated on the rows that have a label."""

import numpy as np
import pandas as pd

from shelfrank.core.numerics import fit_softmax_regression, softmax
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.targets import TEACHER_COLUMNS, assign_targets, get_targets

MIN_PROBABILITY = 1e-4
PENALTY = 4.0  # toward the teacher as it is, so that a few labels change it little
LABEL_WEIGHT = 0.5  # in the target of a row that has both a label and a teacher's probabilities


def apply_teacher(train: pd.DataFrame) -> pd.DataFrame:
    """Return `train` with the calibrated teacher in its targets, if it has a teacher."""
    if TEACHER_COLUMNS[0] not in train:
        return train
    teacher, targets = train[list(TEACHER_COLUMNS)].to_numpy(np.float64), get_targets(train)
    rows = np.flatnonzero(~np.isnan(teacher[:, 0]))
    has_label = train["has_label"].to_numpy()[rows]
    calibrated = calibrate_teacher(teacher[rows], has_label, targets[rows])
    targets[rows] = calibrated + LABEL_WEIGHT * has_label[:, None] * (targets[rows] - calibrated)
    return assign_targets(train, targets)


def calibrate_teacher(
    probabilities: np.ndarray, has_label: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return `probabilities` after a temperature and class biases fitted on `has_label` rows."""
    if not has_label.any():
        return probabilities
    class_count = len(LABEL_CODES)
    inputs = np.empty((len(probabilities), class_count, 1 + class_count))
    inputs[..., 0], inputs[..., 1:] = (
        np.log(probabilities.clip(MIN_PROBABILITY)),
        np.eye(class_count),
    )
    identity = np.eye(1 + class_count)[0]
    weights = fit_softmax_regression(
        inputs[has_label], targets[has_label], PENALTY, prior_weights=identity
    )
    return softmax(inputs @ weights)
