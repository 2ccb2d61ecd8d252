"""Writing `report.html`: one file, without scripts or external resources."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment

from shelfrank.core.templates import create_template_environment
from shelfrank.datasets.labels import LABEL_CODES, LABEL_NAMES, SUBSTITUTE
from shelfrank.evaluation.baselines import BASELINE_TITLES, Baseline, select_scored_rows
from shelfrank.evaluation.metrics import METRIC_TITLES, compute_summary_metrics
from shelfrank.evaluation.printing import format_interval
from shelfrank.evaluation.report_sections import (
    FoldLosses,
    build_latency_chart,
    build_loss_chart,
    compare_queries,
    select_worst_queries,
)

MAX_CONFIDENT_ERRORS = 20
MAX_FEATURES = 15


def write_report(
    metrics: dict[str, Any],
    rows: pd.DataFrame,
    baselines: dict[str, Baseline | None],
    losses: dict[str, list[FoldLosses]],
    seconds: dict[str, float],
    path: Path,
) -> None:
    """Write a run's report.

    Args:
        metrics: The content of `metrics.json`.
        rows: The evaluation frame of the judged out-of-fold and test pairs, with `is_test`.
        baselines: Their scores for `rows`.
        losses: The losses of each encoder's folds.
        seconds: The duration of each stage.
        path: The output file.
    """
    out_of_fold, has_test_rows = metrics["out_of_fold"], rows["is_test"].any()
    importance = pd.Series(out_of_fold["feature_importance"], dtype=float)
    loss_charts = {name: build_loss_chart(folds) for name, folds in losses.items()}
    variables = {
        "metrics": metrics,
        "split_metrics": metrics if has_test_rows else out_of_fold,
        "split_name": "test" if has_test_rows else "out-of-fold",
        "importance": importance.nlargest(MAX_FEATURES).to_dict(),
        "loss_charts": {name: chart for name, chart in loss_charts.items() if chart},
        "latency_chart": build_latency_chart(out_of_fold.get("operating_points") or []),
        "seconds": seconds,
    }
    if metrics["verdict"] and (baseline := baselines[metrics["verdict"]["baseline"]]):
        split_rows = rows[rows["is_test"] == has_test_rows]
        errors = split_rows[split_rows["predicted"] != split_rows["label"]]
        variables |= {
            "by_query": compare_queries(select_scored_rows(rows, baseline)),
            "majority": compute_summary_metrics(_predict_majority(split_rows)),
            "worst_queries": select_worst_queries(split_rows),
            "errors": errors.nlargest(MAX_CONFIDENT_ERRORS, "confidence").to_dict("records"),
        }
    template = _create_environment().get_template("report.html.jinja")
    path.write_text(template.render(variables), encoding="utf-8")


def _create_environment() -> Environment:
    environment = create_template_environment("shelfrank.evaluation")
    environment.filters |= {
        "format_interval": format_interval,
        "format_metric": lambda value: "-" if value is None else f"{value:.4f}",
    }
    environment.globals |= {
        "baseline_titles": BASELINE_TITLES,
        "metric_titles": METRIC_TITLES,
        "label_names": dict(zip(LABEL_CODES, LABEL_NAMES, strict=True)),
        "label_codes": LABEL_CODES,
    }
    return environment


def _predict_majority(rows: pd.DataFrame) -> pd.DataFrame:
    """Assign the majority label and an equal score to every pair."""
    majority_label = np.bincount(rows["label"]).argmax()
    is_substitute = (rows["label"] == SUBSTITUTE).mean() > 0.5
    return rows.assign(predicted=majority_label, score=0.0, is_substitute=is_substitute)
