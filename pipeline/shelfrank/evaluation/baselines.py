"""Comparing a run's rankings with those of its baselines."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.evaluation.metrics import compute_query_statistics, summarize_statistics
from shelfrank.evaluation.uncertainty import compare_statistics
from shelfrank.evaluation.verdict import build_verdict

MODEL_TITLE = "The model"
BASELINE_TITLES = {
    "engine": "the current engine",
    "bm25": "BM25",
    "untuned": "the untuned checkpoint",
}
_RANKING_COLUMNS = ["query_key", "label", "gain", "task1", "score"]


@dataclass(frozen=True)
class Baseline:
    """A baseline's scores for the rows of an evaluation frame."""

    scores: np.ndarray  # higher ranks first; NaN for a pair that the baseline did not score
    is_ascending: bool = False  # whether `scores` are the negated values of the user's column


def select_scored_rows(rows: pd.DataFrame, baseline: Baseline) -> pd.DataFrame:
    """Return the ranked `rows` that `baseline` scored, with the column `baseline_score`.

    The other rows are excluded for the model too. As a reranker it would not receive a product that
    the engine did not return, and ranking those products last would penalize only the engine.
    """
    rows = rows.assign(baseline_score=baseline.scores)
    return rows[rows["task1"] & rows["baseline_score"].notna()]


def evaluate_baselines(rows: pd.DataFrame, baselines: dict[str, Baseline | None]) -> dict[str, Any]:
    """Return the keys `verdict` and `baselines` of `metrics.json`.

    Args:
        rows: The evaluation frame of the judged out-of-fold and test rows, with `is_test`.
        baselines: By the keys of BASELINE_TITLES. None is a baseline that the run cannot compute.
    """
    rows = rows.filter([*_RANKING_COLUMNS, "is_test"])
    results = {
        name: _evaluate_baseline(rows, baseline, BASELINE_TITLES[name]) if baseline else None
        for name, baseline in baselines.items()
    }
    verdicts = {name: result["verdict"] for name, result in results.items() if result}
    if not verdicts:
        return {"verdict": None, "baselines": results}
    strongest = min(verdicts, key=lambda name: verdicts[name]["difference"])
    name = "engine" if "engine" in verdicts else strongest
    return {"verdict": {"baseline": name} | verdicts[name], "baselines": results}


def format_coverage(scored_count: int, judged_count: int, subject: str) -> str:
    """Return the qualifier of a verdict that covers `scored_count` of `judged_count` pairs."""
    if scored_count == judged_count:
        return ""
    return f", using the {scored_count:,} of {judged_count:,} pairs that {subject} scored"


def _evaluate_baseline(rows: pd.DataFrame, baseline: Baseline, title: str) -> dict[str, Any] | None:
    scored_rows, is_ranked = select_scored_rows(rows, baseline), rows["task1"]
    if scored_rows.empty:
        return None
    result = _compare_rankings(scored_rows, is_ranked.sum(), title)
    test_rows, test_result = scored_rows[scored_rows["is_test"]], None
    if len(test_rows):
        test_result = _compare_rankings(test_rows, (is_ranked & rows["is_test"]).sum(), title)
    return result | {"ascending": baseline.is_ascending, "test": test_result}


def _compare_rankings(rows: pd.DataFrame, judged_count: int, title: str) -> dict[str, Any]:
    model = compute_query_statistics(rows)
    baseline = compute_query_statistics(rows.assign(score=rows["baseline_score"]))
    comparison = compare_statistics(model, baseline)
    qualifier = format_coverage(len(rows), judged_count, title)
    return summarize_statistics(baseline) | {
        "rows": len(rows),
        "queries": rows["query_key"].nunique(),
        "scored_fraction": float(len(rows) / judged_count),
        "model": summarize_statistics(model),
        "comparison": comparison,
        "verdict": build_verdict(model, baseline, comparison, (MODEL_TITLE, title), qualifier),
    }
