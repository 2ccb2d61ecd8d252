import numpy as np
import pytest
from scipy import stats

from shelfrank.evaluation.uncertainty import compare_statistics
from shelfrank.evaluation.verdict import build_verdict, estimate_additional_queries


def build_ndcg_verdict(differences):
    weights = np.ones(len(differences))
    system = {"ndcg_at_10": np.c_[0.5 + np.array(differences), weights]}
    baseline = {"ndcg_at_10": np.c_[0.5 * weights, weights]}
    return build_verdict(system, baseline, compare_statistics(system, baseline), ("A", "B"))


@pytest.mark.parametrize(("sign", "outcome"), [(1, "better"), (-1, "worse")])
def test_significant_difference_is_stated_with_its_interval(sign, outcome):
    verdict = build_ndcg_verdict(sign * np.repeat([0.2, 0, -0.1], [30, 15, 5]))
    low, high = verdict["interval"]
    assert verdict["sentence"] == (
        f"A is {outcome} than B: nDCG@10 {0.5 + sign * 0.11:.4f} against 0.5000 on 50 judged "
        f"queries (difference {sign * 0.11:+.4f}, 95% interval {low:+.4f} to {high:+.4f})."
    )
    assert [verdict[name] for name in ("wins", "ties", "losses")[::sign]] == [30, 15, 5]
    assert verdict["additional_queries"] is None


@pytest.mark.parametrize(
    ("differences", "advice"),
    [
        ([0.1], "about 7 more judged queries would settle it"),
        ([0.1, 0.1, 0.1], "about 5 more judged queries would settle it"),
        ([0, 0], "they tie on every query"),
        ([0.1, -0.1] * 9, "it would take over 100,000 more judged queries to settle it"),
    ],
)
def test_insignificant_difference_is_too_close_to_tell(differences, advice):
    verdict = build_ndcg_verdict(differences)
    assert verdict["outcome"] == "too close to tell"
    assert verdict["sentence"].startswith("A and B are too close to tell: ")
    assert verdict["sentence"].endswith(f"; {advice}.")


@pytest.mark.parametrize(("query_count", "mean"), [(30, 0.04), (100, 0.01), (400, 0.011)])
def test_additional_queries_give_80_percent_power_in_simulation(query_count, mean):
    generator = np.random.default_rng(0)
    observed = generator.laplace(0, 0.1, query_count)
    observed += mean - observed.mean()
    additional_count = estimate_additional_queries(observed, np.ones(query_count))
    added = generator.choice(observed, (1000, additional_count))
    samples = np.hstack([np.tile(observed, (1000, 1)), added])
    power = (stats.ttest_1samp(samples, 0, axis=1).pvalue < 0.05).mean()
    assert power == pytest.approx(0.81, abs=0.05)
