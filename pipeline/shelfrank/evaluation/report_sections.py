"""The data behind the report's charts and lists of queries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.datasets.pairs import get_group_ids
from shelfrank.evaluation.charts import Chart, Series, build_chart
from shelfrank.evaluation.metrics import compute_query_ndcg, get_row_gains, has_mixed_labels
from shelfrank.evaluation.uncertainty import SIGNIFICANT_DECIMALS

MAX_WORST_QUERIES = 8
MAX_PRODUCTS_PER_QUERY = 6
MAX_WINS = MAX_LOSSES = 6
MAX_DIFFERENCE_STEPS = 300
MAX_LOSS_POINTS = 25


@dataclass(frozen=True)
class FoldLosses:
    training: list[float]  # of each optimizer step
    validation: list[tuple[int, float]]  # (step, loss)


def build_loss_chart(folds: list[FoldLosses]) -> Chart | None:
    """Plot each fold's validation loss, and its training loss as means over consecutive steps."""
    training, validation = [], []
    for fold in folds:
        if step_count := len(fold.training):
            points = np.c_[np.arange(1, step_count + 1), fold.training]
            windows = np.array_split(points, min(step_count, MAX_LOSS_POINTS))
            steps, losses = np.transpose([window.mean(axis=0) for window in windows])
            training.append(Series("line", "training", steps, losses))
        if fold.validation:
            steps, losses = np.transpose(fold.validation)
            validation.append(Series("line", "validation", steps, losses))
            validation.append(Series("points", "validation", steps, losses))
    return build_chart(training + validation, "optimizer step", "loss") if training else None


def build_latency_chart(points: list[dict[str, Any]]) -> Chart | None:
    """Plot nDCG@10 against latency. Each marker has its point's number in `points`, from 1."""
    series = [
        Series(
            "points",
            "selected" if point["selected"] else "candidate",
            [point["milliseconds_per_pair"]],
            [point["ndcg_at_10"]],
            [str(number)],
        )
        for number, point in sorted(enumerate(points, 1), key=lambda item: item[1]["selected"])
        if point["ndcg_at_10"] is not None and point["milliseconds_per_pair"] > 0
    ]
    if not series:
        return None
    return build_chart(series, "milliseconds per pair (log scale)", "nDCG@10", log_x=True)


def compare_queries(rows: pd.DataFrame) -> dict[str, Any]:
    """Return a `chart` of the queries' differences in nDCG@10, and the largest `wins` and `losses`.

    `rows` is an evaluation frame with `baseline_score`.
    """
    group_ids, labels, gains = get_group_ids(rows), rows["label"].to_numpy(), get_row_gains(rows)
    model_ndcg, baseline_ndcg = (
        compute_query_ndcg(group_ids, labels, rows[column].to_numpy(), 10, gains)
        for column in ("score", "baseline_score")
    )
    differences = pd.Series(model_ndcg - baseline_ndcg).round(SIGNIFICANT_DECIMALS)

    def describe_query(group_id: int) -> dict[str, Any]:
        products = rows[group_ids == group_id].sort_values(["product_title", "label"])
        return {
            "model_ndcg": model_ndcg[group_id],
            "baseline_ndcg": baseline_ndcg[group_id],
            "model_product": products.iloc[products["score"].argmax()].to_dict(),
            "baseline_product": products.iloc[products["baseline_score"].argmax()].to_dict(),
        }

    return {
        "chart": _build_difference_chart(differences.to_numpy()),
        "wins": [*map(describe_query, differences[differences > 0].nlargest(MAX_WINS).index)],
        "losses": [*map(describe_query, differences[differences < 0].nsmallest(MAX_LOSSES).index)],
    }


def _build_difference_chart(differences: np.ndarray) -> Chart:
    """Plot the sorted `differences` as a step function, sampled if there are many."""
    edges = np.linspace(0, len(differences), min(len(differences), MAX_DIFFERENCE_STEPS) + 1)
    heights = np.sort(differences)[::-1][((edges[:-1] + edges[1:]) / 2).astype(int)]
    x, y = edges.repeat(2)[1:-1], heights.repeat(2)
    series = [Series("area", "win", x, y.clip(min=0)), Series("area", "loss", x, y.clip(max=0))]
    return build_chart(series, "queries, by descending difference", "difference in nDCG@10")


def select_worst_queries(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the mixed-label queries of lowest nDCG, with their top and most relevant products."""
    group_ids, labels = get_group_ids(rows), rows["label"].to_numpy()
    scores = rows["score"].to_numpy()
    ndcg = pd.Series(compute_query_ndcg(group_ids, labels, scores, None, get_row_gains(rows)))
    ndcg = ndcg[has_mixed_labels(group_ids, labels) & (ndcg > 0) & (ndcg < 1)]
    queries = []
    for group_id, value in ndcg.nsmallest(MAX_WORST_QUERIES).items():
        ranking = rows[group_ids == group_id].sort_values(
            "score", ascending=False, ignore_index=True
        )
        ranking["rank"] = ranking.index + 1
        is_most_relevant = ranking.index == ranking["label"].idxmin()
        products = ranking[(ranking["rank"] < MAX_PRODUCTS_PER_QUERY) | is_most_relevant]
        queries.append(
            {"ndcg": value, "product_count": len(ranking), "products": products.to_dict("records")}
        )
    return queries
