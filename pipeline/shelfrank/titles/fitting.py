"""Fitting one model on one task, and evaluating its saved files."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import pandas as pd

from shelfrank.evaluation.metrics import compute_macro_f1
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.titles import CLASSES_FILE, ClassesRecord, MetricsRecord
from shelfrank.tables.columns import Table
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.interfaces import ClassPredictions
from shelfrank.titles.metrics import compute_average_precision, search_decision_threshold
from shelfrank.titles.models import RefittableModule, import_model_module
from shelfrank.titles.predictor import TitlePredictor
from shelfrank.titles.preprocessing import preprocess_titles
from shelfrank.titles.registry import ModelSpec
from shelfrank.titles.task import Task


@dataclass(frozen=True)
class FitResult:
    metrics: MetricsRecord
    fitted_titles: pd.DataFrame  # the rows that the saved model is trained on
    validation_predictions: ClassPredictions  # from before the refit
    test_predictions: ClassPredictions


def fit_and_evaluate(
    spec: ModelSpec, task: Task, context: TrainingContext, seed: int, directory: Path, refit: bool
) -> FitResult:
    """Save a model in `directory`, and return the scores and predictions of the saved files.

    With `refit`, a model that supports it also trains on the validation rows, after scoring them.
    """
    module = import_model_module(spec)
    start_time = time.perf_counter() - context.shared_step_seconds
    hyperparameters = module.fit(task, context, seed, directory)
    train_seconds = time.perf_counter() - context.shared_step_seconds - start_time
    classes = ClassesRecord(spec.name, task.classes, task.positive_index)
    predictor, validation_predictions = _tune_decision_rule(
        TitlePredictor(module.load(directory), classes), task
    )
    fitted_titles = task.train
    if refit and spec.can_refit and len(task.validation):
        start_time, fitted_titles = time.perf_counter(), pd.concat([task.train, task.validation])
        cast(RefittableModule, module).refit(task, context, hyperparameters, seed, directory)
        train_seconds += time.perf_counter() - start_time
        predictor = replace(predictor, classifier=module.load(directory))
    task.preprocessor.save(directory)
    write_record(directory / CLASSES_FILE, predictor.classes)

    start_time = time.perf_counter()  # the throughput includes preprocessing
    test_titles = preprocess_titles(Table(task.test, "test rows"), task.language)
    test_predictions = predictor.predict_classes(test_titles)
    test_seconds = time.perf_counter() - start_time
    validation_score = test_score = titles_per_second = None
    if task.has_validation:
        validation_score = _compute_score(task.validation, validation_predictions, task)
    if len(task.test):
        test_score = _compute_score(task.test, test_predictions, task)
        titles_per_second = round(len(task.test) / test_seconds)
    metrics = MetricsRecord(
        model_name=spec.name,
        label_column=task.label_column,
        metric_name="average_precision" if task.is_binary else "macro_f1",
        positive_label=None if task.positive_index is None else task.classes[task.positive_index],
        validation_score=validation_score,
        test_score=test_score,
        train_row_count=len(task.train),
        train_seconds=round(train_seconds, 2),
        titles_per_second=titles_per_second,
        hyperparameters=hyperparameters,
    )
    return FitResult(metrics, fitted_titles, validation_predictions, test_predictions)


def _tune_decision_rule(
    predictor: TitlePredictor, task: Task
) -> tuple[TitlePredictor, ClassPredictions]:
    """Return `predictor` with a binary task's threshold, and its validation predictions."""
    if not (task.is_binary and task.has_validation):
        return predictor, predictor.predict_classes(task.validation)
    probabilities = predictor.predict_probabilities(task.validation)
    is_positive = task.validation["label"].to_numpy() == task.positive_index
    threshold = search_decision_threshold(is_positive, probabilities[:, task.positive_index])
    classes = msgspec.structs.replace(predictor.classes, threshold=threshold)
    predictor = replace(predictor, classes=classes)
    return predictor, predictor.select_classes(probabilities)


def _compute_score(titles: pd.DataFrame, predictions: ClassPredictions, task: Task) -> float | None:
    labels = titles["label"].to_numpy()
    if not task.is_binary:
        return compute_macro_f1(labels, predictions.class_indices)
    is_positive: np.ndarray = labels == task.positive_index
    return compute_average_precision(is_positive, predictions.scores) if is_positive.any() else None
