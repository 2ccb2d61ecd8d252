"""The last step of `titles train`: fitting the confidence model, and evaluating its thresholds."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from shelfrank.core.logging import logger
from shelfrank.storage.schemas.titles import AcceptanceRecord, MetricsRecord
from shelfrank.titles.acceptance import PredictionOutcomes
from shelfrank.titles.confidence import ConfidenceModel
from shelfrank.titles.familiarity import ClassWordIndex
from shelfrank.titles.fitting import FitResult
from shelfrank.titles.model_report import REPORT_FILE, write_model_report
from shelfrank.titles.task import Task


def calibrate_model(
    task: Task, result: FitResult, precision: float, directory: Path
) -> MetricsRecord:
    """Save the confidence model and the report, and return the metrics with `acceptance`."""
    model = ConfidenceModel.fit(task, result.validation_predictions, precision)
    if len(result.fitted_titles) > len(task.train):
        word_index = ClassWordIndex.build(result.fitted_titles, len(task.classes))
        model = replace(model, word_index=word_index)
    model.save(directory)

    thresholds, predictions = model.search_thresholds(), result.test_predictions
    if np.isinf(thresholds).any():
        label = task.classes[int(thresholds.argmax())]
        logger.warning(
            "%s: no prediction%s will be accepted: the %d validation rows do not establish a "
            "precision of %g at any confidence; add labeled rows, or lower `precision`",
            task.label_column,
            "" if np.isinf(thresholds).all() else f" of '{label}'",
            *(len(task.validation), precision),
        )
    test_outcomes = PredictionOutcomes(
        predictions.class_indices,
        model.compute_confidences(task.test, predictions),
        predictions.class_indices == task.test["label"].to_numpy(),
    )
    validation, test = (
        outcomes.compute_coverage(thresholds) if len(outcomes.is_correct) else None
        for outcomes in (model.validation_outcomes, test_outcomes)
    )
    distinct_thresholds = thresholds[: 2 if task.is_binary else 1].tolist()
    acceptance = AcceptanceRecord(
        model.record.precision,
        [None if np.isinf(threshold) else threshold for threshold in distinct_thresholds],
        validation,
        test,
    )
    metrics = msgspec.structs.replace(result.metrics, acceptance=acceptance)
    write_model_report(task, metrics, model, test_outcomes, directory / REPORT_FILE)
    return metrics
