import numpy as np
import pytest

from shelfrank.config.training import ExportSettings
from shelfrank.export.parity import check_parity, count_allowed_label_changes


@pytest.mark.parametrize(
    ("precision", "actual", "message"),
    [
        ("fp32", [0.55005, 0.44995], None),
        ("fp32", [0.5502, 0.4498], "probability is 0.0002"),
        ("int8", [0.555, 0.445], None),
        ("int8", [0.6, 0.4], "mean error"),
        ("fp16", [np.nan, np.nan], "probability is 1"),
    ],
)
def test_error_limits(precision, actual, message):
    expected = np.array([[0.55, 0.45]])
    failure = check_parity(precision, expected, np.array([actual]), ExportSettings()).failure
    assert message in failure if message else failure is None


def test_changed_label_counts_unless_it_was_nearly_tied():
    expected = np.array([[0.55, 0.45], [0.51, 0.49]])
    record = check_parity("int8", expected, expected[:, ::-1], ExportSettings(max_mean_error=1))
    assert "50.0% of 2 labels agree" in record.failure


@pytest.mark.parametrize(("changed_count", "is_accepted"), [(3, True), (4, False)])
def test_agreement_limit_allows_for_sampling_error(changed_count, is_accepted):
    expected = np.tile([0.55, 0.45], (96, 1))
    actual = np.vstack([expected[:changed_count, ::-1], expected[changed_count:]])
    assert (check_parity("int8", expected, actual, ExportSettings()).failure is None) == is_accepted


def test_allowed_label_changes_converge_to_the_limit():
    assert count_allowed_label_changes(96, 1) == 0
    assert count_allowed_label_changes(96, 0) == 96
    assert 1000 < count_allowed_label_changes(100_000, 0.99) < 1060
