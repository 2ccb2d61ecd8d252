import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score

from shelfrank.titles import metrics


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1))
def test_metrics_match_scikit_learn(rows):
    labels, predicted = np.array([(0, 1), *rows]).T
    expected = f1_score(labels, predicted, average="macro")
    assert metrics.compute_task_metric(labels, np.eye(5)[predicted], None) == pytest.approx(
        expected
    )
    expected = average_precision_score(labels == 0, predicted)
    assert metrics.compute_average_precision(labels == 0, predicted) == pytest.approx(expected)


def test_threshold_separates_classes_nearest_to_one_half():
    probabilities = np.array([0.01, 0.05, 0.205, 0.3])
    assert metrics.search_decision_threshold(probabilities > 0.1, probabilities) == 0.2
