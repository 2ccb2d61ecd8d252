import numpy as np
import pytest

from shelfrank.core.numerics import softmax
from shelfrank.stacking.calibration import fit_temperature
from shelfrank.stacking.selection import fit_class_weights, fit_substitute_threshold


@pytest.fixture(scope="module")
def calibrated_sample():
    """Logits, and labels drawn from their softmax."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 4)) + np.array([2, 1, -1, 0])
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_temperature_recovers_the_logit_scale(calibrated_sample):
    logits, labels = calibrated_sample
    assert fit_temperature(softmax(2 * logits), labels) == pytest.approx(2, abs=0.05)


def test_class_weights_favor_rare_classes_within_the_budget(calibrated_sample):
    logits, labels = calibrated_sample
    weights = fit_class_weights(softmax(logits), labels, budget=0.002)
    assert weights[2] > weights[1] > weights[0] == 1
    predicted = (softmax(logits) * weights).argmax(axis=1)
    assert np.mean(predicted == labels) >= np.mean(logits.argmax(axis=1) == labels) - 0.002


def test_substitute_threshold_maximizes_accuracy():
    substitute = np.array([0.1, 0.2, 0.305, 0.4])
    probabilities = np.c_[1 - substitute, substitute, np.zeros((4, 2))]
    assert fit_substitute_threshold(probabilities, np.array([0, 0, 1, 1])) == 0.3
