import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from shelfrank.titles.acceptance import (
    PredictionOutcomes,
    compute_wilson_lower_bound,
    search_acceptance_threshold,
)


@pytest.mark.parametrize(("success_count", "trial_count"), [(0, 3), (7, 10), (40, 40), (950, 1000)])
def test_lower_bound_matches_scipy(success_count, trial_count):
    expected = binomtest(success_count, trial_count).proportion_ci(0.8, "wilson").low
    actual = compute_wilson_lower_bound(np.array(success_count), np.array(trial_count))
    assert actual == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 999), st.integers(0, 200), st.sampled_from([0.3, 0.7, 0.9]))
def test_threshold_matches_exhaustive_search(seed, row_count, precision):
    rng = np.random.default_rng(seed)
    confidences = rng.random(row_count).round(1)  # with ties
    is_correct = rng.random(row_count) < confidences
    expected = np.inf
    for threshold in confidences[confidences >= min(0.5, precision)]:
        accepted = is_correct[confidences >= threshold]
        if compute_wilson_lower_bound(accepted.sum(), len(accepted)) >= precision:
            expected = min(expected, threshold)
    assert search_acceptance_threshold(confidences, is_correct, precision) == expected


def test_threshold_reaches_precision_on_population_in_most_samples():
    rng, precisions = np.random.default_rng(0), []
    for confidences in rng.random((200, 2000)):
        threshold = search_acceptance_threshold(confidences, rng.random(2000) < confidences, 0.9)
        precisions.append((1 + threshold) / 2)
    assert np.mean(np.array(precisions) >= 0.9) > 0.8
    assert np.median(precisions) < 0.93


def test_majority_class_does_not_hide_errors_of_rare_binary_class():
    class_indices = np.repeat([0, 1], [980, 20])
    outcomes = PredictionOutcomes(class_indices, np.full(1000, 0.9), np.arange(1000) < 990)
    assert outcomes.search_thresholds(0.95, 2).tolist() == [0.9, np.inf]
    assert outcomes.search_thresholds(0.95, 3).tolist() == [0.9] * 3


def test_coverage_summary_matches_expected_values():
    confidences, is_correct = np.array([1.0, 0.9, 0.62, 0.2]), np.array([1, 0, 1, 0], bool)
    outcomes = PredictionOutcomes(np.zeros(4, int), confidences, is_correct)
    summary = outcomes.compute_coverage(np.array([0.62]))
    assert (summary.coverage, summary.precision, summary.accuracy) == (0.75, 2 / 3, 0.5)
    assert summary.calibration_error == pytest.approx((0.9 + 0.38 + 0.2) / 4)
    assert outcomes.compute_coverage(np.array([np.inf])).precision is None
