import numpy as np
import pandas as pd

from shelfrank.core.numerics import softmax
from shelfrank.datasets.targets import TEACHER_COLUMNS, get_targets
from shelfrank.training.teacher import apply_teacher, calibrate_teacher


def test_calibration_removes_a_teachers_temperature_and_bias():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 4))
    labels = np.eye(4)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    teacher = softmax(1.5 * logits + [1, 0, 0, -1])
    calibrated = calibrate_teacher(teacher, np.arange(4000) < 1000, labels)
    assert np.abs(teacher - softmax(logits)).mean() > 0.1
    assert np.abs(calibrated - softmax(logits)).mean() < 0.02


def test_targets_without_labels_are_the_teachers_and_labels_without_a_teacher_are_kept():
    teacher = [[0.6, 0.2, 0.1, 0.1], [np.nan] * 4]
    train = pd.DataFrame(teacher, columns=TEACHER_COLUMNS)
    train = train.assign(label=[0, 3], has_label=[False, True])
    assert get_targets(apply_teacher(train)).tolist() == [teacher[0], [0, 0, 0, 1]]
