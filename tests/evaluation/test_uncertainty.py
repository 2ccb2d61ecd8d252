import numpy as np
import pandas as pd
import pytest
from scipy import stats

from shelfrank.evaluation.metrics import compute_calibration
from shelfrank.evaluation.uncertainty import adjust_p_values, compare_systems, compute_intervals


def build_frame(is_correct, rows_per_query=1):
    """Every label is E, which is predicted for the queries where `is_correct` is true."""
    queries = np.repeat(np.arange(len(is_correct)), rows_per_query)
    return pd.DataFrame({"query_key": queries, "label": 0, "predicted": 1 - is_correct[queries]})


IS_CORRECT = np.random.default_rng(0).random((2, 400)) < [[0.7], [0.63]]


def test_intervals_match_scipy_and_resample_queries():
    expected = stats.bootstrap([IS_CORRECT[0] * 1.0], np.mean, method="percentile", rng=0)
    for rows_per_query in (1, 10):
        actual = compute_intervals(build_frame(IS_CORRECT[0], rows_per_query))
        assert actual["micro_f1"] == pytest.approx(expected.confidence_interval, abs=0.006)
        assert actual["ndcg"] is None


def test_paired_test_matches_mcnemar_for_single_row_queries():
    actual = compare_systems(build_frame(IS_CORRECT[0]), build_frame(IS_CORRECT[1])[::-1])[
        "micro_f1"
    ]
    wins, losses = (IS_CORRECT[0] & ~IS_CORRECT[1]).sum(), (IS_CORRECT[1] & ~IS_CORRECT[0]).sum()
    assert actual["difference"] == pytest.approx((wins - losses) / 400)
    assert actual["p_value"] == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, abs=0.02)
    assert actual["interval"][0] < actual["difference"] < actual["interval"][1]


def test_identical_systems_have_zero_difference():
    actual = compare_systems(build_frame(IS_CORRECT[0]), build_frame(IS_CORRECT[0]))["micro_f1"]
    assert actual == {"difference": 0, "interval": [0, 0], "p_value": 1}


def test_calibration_error_weights_bins_by_row_count():
    confidence, is_correct = (
        np.array([0.55, 0.55, 0.9, 1, 0.95, 0.95]),
        np.array([1, 0, 1, 1, 1, 0]),
    )
    expected = (2 * 0.05 + 4 * 0.2) / 6
    assert compute_calibration(confidence, is_correct == 1)["calibration_error"] == pytest.approx(
        expected
    )


def build_ranking_frame(seed):
    """60 queries with 6 products. `seed` selects the outputs, whose scores have ties."""
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "query_key": np.repeat(np.arange(60), 6),
            "label": np.random.default_rng(0).integers(4, size=360),
            "score": generator.integers(4, size=360) * 1.0,
            "predicted": generator.integers(4, size=360),
        }
    )


def test_intervals_are_independent_of_row_order_query_keys_and_other_outputs():
    frames = [build_ranking_frame(seed) for seed in (1, 2)]
    new_keys = np.random.default_rng(0).permutation(60)
    copies = [
        frame.assign(query_key=new_keys[frame["query_key"]]).sample(frac=1, random_state=0)
        for frame in frames
    ]
    assert compute_intervals(copies[0]) == compute_intervals(frames[0])
    assert compare_systems(*copies) == compare_systems(*frames)
    rankings = [copy.drop(columns="predicted") for copy in copies]
    assert compute_intervals(rankings[0])["ndcg"] == compute_intervals(frames[0])["ndcg"]
    assert compare_systems(*rankings)["ndcg"] == compare_systems(*frames)["ndcg"]


def test_exchanging_systems_negates_comparison():
    first, second = build_ranking_frame(1), build_ranking_frame(2)
    reverse = compare_systems(second, first)
    for metric, result in compare_systems(first, second).items():
        low, high = reverse[metric]["interval"]
        assert result["interval"] == pytest.approx([-high, -low])
        assert result["difference"] == -reverse[metric]["difference"]
        assert result["p_value"] == reverse[metric]["p_value"]


def test_frame_without_judgments_has_no_intervals():
    rows = build_ranking_frame(1).assign(has_label=False)
    assert set(compute_intervals(rows).values()) == {None}
    assert compare_systems(rows, rows) == {}


def test_adjusted_p_values_follow_holm_step_down():
    adjusted = adjust_p_values(np.array([0.04, 0.01, 0.03, 0.005, 0.6]))
    assert adjusted == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.6])
    assert adjust_p_values(np.array([0.7, 0.8])).tolist() == [1, 1]
