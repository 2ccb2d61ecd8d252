"""The fastest model to train: an SVM on character and word n-grams, plus class profiles."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from shelfrank.storage.schemas.titles import ViewRecord
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.ngrams.classifier import NgramClassifier
from shelfrank.titles.task import Task

if TYPE_CHECKING:
    from shelfrank.titles.ngrams.ensemble import EnsembleBuilder

VIEWS = (
    ViewRecord("normalised", "character", (3, 4), 0.8),
    ViewRecord("parts", "word", (1, 2), 0.6),
)
HARD_NEGATIVE_COUNT = 12

load = NgramClassifier.load


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    builder = _fit_members(task.train, task, seed)
    weights = builder.fit_weights()
    builder.save_classifier(weights, directory)
    return {"weights": weights}


def refit(
    task: Task,
    context: TrainingContext,
    hyperparameters: dict[str, Any],
    seed: int,
    directory: Path,
) -> None:
    builder = _fit_members(pd.concat([task.train, task.validation]), task, seed)
    builder.save_classifier(hyperparameters["weights"], directory)


def _fit_members(titles: pd.DataFrame, task: Task, seed: int) -> EnsembleBuilder:
    from shelfrank.titles.ngrams.ensemble import EnsembleBuilder

    builder = EnsembleBuilder(VIEWS, titles, task, seed, HARD_NEGATIVE_COUNT)
    builder.add_layer("linear", builder.fit_linear("hinge", 1.0), initial_weight=4)
    if not task.is_binary:
        builder.add_class_profiles("parts")
    builder.add_class_prior()
    return builder
