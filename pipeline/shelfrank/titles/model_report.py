"""A title model's `report.html`: one file, without scripts or external resources."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.storage.schemas.titles import MetricsRecord
from shelfrank.titles.acceptance import CALIBRATION_BIN_COUNT, PredictionOutcomes
from shelfrank.titles.confidence import ConfidenceModel
from shelfrank.titles.task import Task

REPORT_FILE = "report.html"
REPORTED_PRECISIONS = (0.8, 0.9, 0.95, 0.98, 0.99)
MAX_CONFUSIONS = 25


def write_model_report(
    task: Task,
    metrics: MetricsRecord,
    confidence_model: ConfidenceModel,
    test_outcomes: PredictionOutcomes,
    path: Path,
) -> None:
    """Describe the test rows, or the validation rows if there are no test rows."""
    from shelfrank.core.templates import create_template_environment

    split_name, titles, outcomes = "test", task.test, test_outcomes
    if titles.empty:
        split_name, titles = "validation", task.validation
        outcomes = confidence_model.validation_outcomes
    rows = pd.DataFrame(
        {
            "title": titles["title"].to_numpy(),
            "label": titles["label"].to_numpy(),
            "predicted": outcomes.class_indices,
            "confidence": outcomes.confidences,
            "bin": outcomes.compute_bin_indices(),
            "is_correct": outcomes.is_correct,
            "is_accepted": outcomes.compute_accepted_mask(confidence_model.search_thresholds()),
        }
    )
    environment = create_template_environment("shelfrank.titles")
    environment.filters |= {
        "format_percent": lambda value: "-" if pd.isna(value) else f"{value:.1%}",
    }
    page = environment.get_template("report.html.jinja").render(
        metrics=metrics,
        split_name=split_name,
        row_count=len(rows),
        labels=[*task.classes, *task.test_only_classes],
        trained_class_count=len(task.classes),
        operating_points=_list_operating_points(confidence_model, outcomes) if len(rows) else [],
        bin_count=CALIBRATION_BIN_COUNT,
        bins=_summarize_bins(rows).to_dict("records"),
        confusions=count_confusions(rows).head(MAX_CONFUSIONS).to_dict("records"),
        classes=compute_class_scores(rows).to_dict("records"),
    )
    path.write_text(page, encoding="utf-8")


def compute_class_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each class that is a `label` or `predicted`, by descending row count.

    A ratio with a denominator of 0 is NaN.
    """
    by_label, by_prediction = rows.groupby("label"), rows.groupby("predicted")
    counts = pd.DataFrame(
        {
            "row_count": by_label.size(),
            "predicted_count": by_prediction.size(),
            "correct_count": by_label["is_correct"].sum(),
            "accepted_count": by_prediction["is_accepted"].sum(),
            "accepted_correct_count": rows[rows["is_accepted"]]
            .groupby("label")["is_correct"]
            .sum(),
        }
    )
    counts = counts.fillna(0).astype(int).sort_index()
    scores = counts.assign(
        precision=counts["correct_count"] / counts["predicted_count"],
        recall=counts["correct_count"] / counts["row_count"],
        f1=2 * counts["correct_count"] / (counts["row_count"] + counts["predicted_count"]),
        coverage=counts["accepted_count"] / counts["predicted_count"],
        accepted_precision=counts["accepted_correct_count"] / counts["accepted_count"],
    )
    return scores.sort_values("row_count", ascending=False, kind="stable").reset_index(
        names="label"
    )


def count_confusions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the (label, predicted) pairs of the errors, each with its most confident title."""
    errors = rows[~rows["is_correct"]].sort_values("confidence", ascending=False, kind="stable")
    confusions = errors.groupby(["label", "predicted"], as_index=False).agg(
        row_count=("title", "size"), accepted_count=("is_accepted", "sum"), title=("title", "first")
    )
    return confusions.sort_values("row_count", ascending=False, kind="stable")


def _summarize_bins(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby("bin", as_index=False).agg(
        row_count=("title", "size"),
        confidence=("confidence", "mean"),
        accuracy=("is_correct", "mean"),
    )


def _list_operating_points(
    confidence_model: ConfidenceModel, outcomes: PredictionOutcomes
) -> list[dict[str, Any]]:
    points = []
    for precision in sorted({*REPORTED_PRECISIONS, confidence_model.record.precision}):
        thresholds = confidence_model.search_thresholds(precision)
        distinct_thresholds = thresholds[: 2 if len(thresholds) == 2 else 1]
        points.append(
            {
                "precision": precision,
                "thresholds": ["-" if np.isinf(x) else f"{x:.3f}" for x in distinct_thresholds],
                "result": outcomes.compute_coverage(thresholds),
            }
        )
    return points
