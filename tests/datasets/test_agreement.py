import numpy as np
import pytest

from shelfrank.datasets.agreement import compute_observed_agreement, compute_ordinal_alpha


def test_alpha_matches_published_example():
    # Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": 4 observers, 12 units.
    units = [
        "111",
        "2232",
        "3333",
        "3333",
        "2222",
        "1234",
        "4444",
        "1121",
        "2222",
        "555",
        "11",
        "3",
    ]
    counts = np.array([[unit.count(value) for value in "12345"] for unit in units])
    assert compute_ordinal_alpha(counts) == pytest.approx(0.815, abs=5e-4)
    assert compute_observed_agreement(counts) == pytest.approx(32 / 40)


def test_alpha_is_one_for_unanimous_raters_and_undefined_for_one_class():
    assert compute_ordinal_alpha(np.array([[2, 0], [0, 3]])) == 1
    assert compute_ordinal_alpha(np.array([[2, 0], [3, 0], [0, 1]])) is None
