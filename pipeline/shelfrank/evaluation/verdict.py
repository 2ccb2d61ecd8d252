"""The *verdict*: one sentence on whether a system is better than a baseline."""

from typing import Any

import numpy as np
from scipy import special

from shelfrank.evaluation.metrics import METRIC_TITLES, QueryStatistics, summarize_statistics
from shelfrank.evaluation.uncertainty import SIGNIFICANCE_LEVEL, SIGNIFICANT_DECIMALS

VERDICT_METRICS = ("ndcg_at_10", "micro_f1", "substitute_f1")  # the first that both systems have
BETTER, WORSE, UNDECIDED = "better", "worse", "too close to tell"
POWER = 0.8
# The permutation test cannot reject with fewer than 6 queries that differ, and then only if all
# of them differ in the same direction.
MIN_UNTIED_QUERIES = 8
MAX_ADDITIONAL_QUERIES = 100_000
# The numbers with at most two significant digits, up to MAX_ADDITIONAL_QUERIES.
_QUERY_COUNTS = np.unique(np.outer(np.arange(1, 101), 10 ** np.arange(4)))


def get_outcome(comparison: dict[str, Any]) -> str:
    """Return UNDECIDED unless both the p-value and the interval of `comparison` exclude a tie."""
    low, high = comparison["interval"]
    if comparison["p_value"] >= SIGNIFICANCE_LEVEL or low <= 0 <= high:
        return UNDECIDED
    return BETTER if comparison["difference"] > 0 else WORSE


def build_verdict(
    system: QueryStatistics,
    baseline: QueryStatistics,
    comparisons: dict[str, dict[str, Any]],
    titles: tuple[str, str],
    qualifier: str = "",
) -> dict[str, Any]:
    """Return the verdict as JSON values.

    Args:
        system: The statistics of the sentence's subject.
        baseline: The statistics of the other system, for the same queries.
        comparisons: `compare_statistics(system, baseline)`, which must not be empty.
        titles: The names of the two systems in the sentence.
        qualifier: Text that follows the number of queries.
    """
    metric = next(name for name in VERDICT_METRICS if name in comparisons)
    comparison, has_rows = comparisons[metric], system[metric][:, 1] > 0
    differences = (system[metric] - baseline[metric])[has_rows, 0].round(SIGNIFICANT_DECIMALS)
    outcome, additional_count = get_outcome(comparison), None
    if outcome == UNDECIDED:
        additional_count = estimate_additional_queries(differences, system[metric][has_rows, 1])
    verdict = comparison | {
        "outcome": outcome,
        "metric": metric,
        "score": summarize_statistics(system)[metric],
        "baseline_score": summarize_statistics(baseline)[metric],
        "queries": len(differences),
        "wins": int((differences > 0).sum()),
        "losses": int((differences < 0).sum()),
        "ties": int((differences == 0).sum()),
        "additional_queries": additional_count,
    }
    return {"sentence": _format_sentence(verdict, *titles, qualifier)} | verdict


def estimate_additional_queries(differences: np.ndarray, weights: np.ndarray) -> int | None:
    """Return how many more queries make the observed difference significant, with POWER.

    The estimate assumes that new queries have the mean and variance of the observed ones, and that
    the test is repeated on the observed and the new queries together.

    Args:
        differences: Each query's difference in the numerator of the metric.
        weights: Each query's denominator: 1 for nDCG, and its row count for an accuracy.

    Returns:
        A count with two significant digits, or None if it exceeds MAX_ADDITIONAL_QUERIES.
    """
    query_count, mean = len(differences), differences.mean()
    residuals = differences - mean * weights / weights.mean()
    deviation = np.sqrt((residuals**2).sum() / max(1, query_count - 1))
    totals = query_count + _QUERY_COUNTS
    # The sum over all queries must exceed its critical value; only the new queries are random.
    critical_sums = special.stdtrit(totals - 1, 1 - SIGNIFICANCE_LEVEL / 2) * np.sqrt(totals)
    required_sums = deviation * (critical_sums + special.ndtri(POWER) * np.sqrt(_QUERY_COUNTS))
    is_insufficient = abs(mean) * totals <= required_sums
    is_insufficient |= np.mean(differences != 0) * totals < MIN_UNTIED_QUERIES
    if is_insufficient[-1]:
        return None
    return int(_QUERY_COUNTS[np.flatnonzero(is_insufficient).max(initial=-1) + 1])


def _format_sentence(verdict: dict[str, Any], subject: str, baseline: str, qualifier: str) -> str:
    low, high = verdict["interval"]
    evidence = (
        f"{METRIC_TITLES[verdict['metric']]} {verdict['score']:.4f} against "
        f"{verdict['baseline_score']:.4f} on {_format_query_count(verdict['queries'], 'judged')}"
        f"{qualifier} (difference {verdict['difference']:+.4f}, 95% interval {low:+.4f} to "
        f"{high:+.4f})"
    )
    if verdict["outcome"] != UNDECIDED:
        return f"{subject} is {verdict['outcome']} than {baseline}: {evidence}."
    if count := verdict["additional_queries"]:
        advice = f"about {_format_query_count(count, 'more judged')} would settle it"
    elif verdict["ties"] == verdict["queries"]:
        advice = "they tie on every query"
    else:
        advice = f"it would take over {MAX_ADDITIONAL_QUERIES:,} more judged queries to settle it"
    return f"{subject} and {baseline} are {UNDECIDED}: {evidence}; {advice}."


def _format_query_count(count: int, adjective: str) -> str:
    return f"{count:,} {adjective} {'query' if count == 1 else 'queries'}"
