from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from shelfrank.titles.ngrams.one_vs_rest import find_hard_negative_classes, fit_one_vs_rest
from shelfrank.titles.ngrams.solvers import fit_logistic_regression


def append_ones(features):
    """A constant feature is an intercept that scikit-learn regularizes."""
    return np.c_[features.toarray().astype(float), np.ones(features.shape[0])]


@pytest.mark.parametrize(("hard_negative_count", "tolerance"), [(30, 0.01), (5, 0.35)])
def test_logits_match_scikit_learn(hard_negative_count, tolerance):
    rng = np.random.default_rng(0)
    labels = rng.integers(30, size=900)
    values = np.eye(30)[labels] @ (rng.random((30, 200)) < 0.05) + (rng.random((900, 200)) < 0.02)
    features = sparse.csr_array((values * (rng.random(values.shape) < 0.7) / 3).astype(np.float32))
    reference = OneVsRestClassifier(LogisticRegression(alpha=0.2, fit_intercept=False, tol=1e-8))
    expected = reference.fit(append_ones(features), labels).decision_function(append_ones(features))
    hard_negatives = find_hard_negative_classes(features, labels, 30, hard_negative_count)
    solver = partial(fit_logistic_regression, inverse_penalty=5)
    actual = fit_one_vs_rest(solver, features, labels, 30, hard_negatives)(features)
    assert np.abs(actual - expected).mean() < tolerance
    assert np.mean(actual.argmax(1) == expected.argmax(1)) > 0.99


@given(st.integers(0, 999), st.sampled_from([1.0, 25.0, 625.0]), st.sampled_from([0, 0.02, 0.3]))
def test_logistic_solver_reaches_minimum_of_weighted_loss(seed, inverse_penalty, density):
    rng = np.random.default_rng(seed)
    features = sparse.random_array((40, 60), density=density, format="csr", dtype="f", rng=rng)
    is_positive, weights = np.arange(40) < rng.integers(1, 20), rng.choice([1.0, 50.0], 40)
    reference = LogisticRegression(
        alpha=1 / inverse_penalty, fit_intercept=False, solver="newton-cholesky", tol=1e-10
    ).fit(append_ones(features), is_positive, sample_weight=weights)

    def compute_loss(coefficients):
        logits = append_ones(features) @ coefficients
        penalty = coefficients @ coefficients / inverse_penalty / 2
        return weights @ (np.logaddexp(0, logits) - is_positive * logits) + penalty

    actual = np.hstack(fit_logistic_regression(features, is_positive, weights, inverse_penalty))
    assert compute_loss(actual) == pytest.approx(compute_loss(reference.coef_[0]), rel=0.02)


def test_pruned_search_finds_exact_hard_negatives_and_pads_empty_rows(monkeypatch):
    labels = np.arange(90) % 30
    features = sparse.random_array((90, 40), density=0.3, format="csr", dtype="f", rng=0)
    features = sparse.vstack([features[:89], sparse.csr_array((1, 40), dtype="f")], format="csr")
    expected = find_hard_negative_classes(features, labels, 30, 4)
    monkeypatch.setattr("shelfrank.titles.ngrams.one_vs_rest.MAX_EXACT_CLASS_COUNT", 10)
    actual = find_hard_negative_classes(features, labels, 30, 4)
    np.testing.assert_array_equal(np.sort(actual[:89]), np.sort(expected[:89]))
    assert actual[89].tolist() == [-1] * 4
    solver = partial(fit_logistic_regression, inverse_penalty=100)
    logits = fit_one_vs_rest(solver, features, labels, 30, actual)(features)
    assert np.mean(logits.argmax(1) == labels) > 0.9
