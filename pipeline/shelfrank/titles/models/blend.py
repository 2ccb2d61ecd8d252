"""The default model: an ensemble of a linear n-gram classifier, class profiles and neighbors.

With browsing sessions, it adds centroids from self-training if they raise the validation score.

A pretrained sentence encoder as another member adds about a point of macro-F1 at most, but needs a
download and scores far more slowly. More hard negatives, a logistic loss for multiclass tasks,
per-class thresholds and trees over the members each add no more than the variance between seeds.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shelfrank.core.logging import logger
from shelfrank.evaluation.metrics import compute_macro_f1
from shelfrank.storage.schemas.titles import ViewRecord
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.interfaces import Classifier, split_title_chunks
from shelfrank.titles.metrics import compute_task_metric
from shelfrank.titles.ngrams.classifier import NgramClassifier
from shelfrank.titles.ngrams.search import search_hyperparameter
from shelfrank.titles.ngrams.self_training import SelfTraining
from shelfrank.titles.ngrams.session_classifier import SESSION_DIRECTORY, SessionClassifier
from shelfrank.titles.ngrams.sparse_linear import SparseLinear
from shelfrank.titles.task import Task

if TYPE_CHECKING:
    from shelfrank.titles.ngrams.ensemble import EnsembleBuilder

BASE_VIEWS = (
    ViewRecord("normalised", "character", (2, 3, 4, 5), 0.7),
    ViewRecord("parts", "word", (1, 2), 0.55),
    ViewRecord("start", "word", (1, 2), 0.22),
    ViewRecord("end", "word", (1, 2), 0.18),
)
# Numbers distinguish phone models but add noise to broad categories, so validation selects them.
NUMBER_VIEWS = (ViewRecord("numbers", "word", (1,), 0.35),)
STYLE_VIEWS = (
    ViewRecord("written", "character", (1, 2, 3, 4), 0.5),
    ViewRecord("shape", "character", (2, 3, 4, 5), 0.25),
)
HINGE_INVERSE_PENALTIES = (0.5, 2.0, 10.0)
LOGISTIC_INVERSE_PENALTIES = (1.5, 4.0, 10.0, 25.0, 60.0)
HARD_NEGATIVE_COUNT = 16
SESSION_VIEWS = BASE_VIEWS[1:]  # character n-grams would add time, and no accuracy
MIN_SESSION_GAIN = 0.003  # in the validation score; a smaller one is often noise


def load(directory: Path) -> Classifier:
    base = NgramClassifier.load(directory)
    has_sessions = (directory / SESSION_DIRECTORY).exists()
    return SessionClassifier.load(base, directory) if has_sessions else base


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    hyperparameters = _fit_base(task, seed, directory)
    if context.browsing_sessions:
        hyperparameters["sessions"] = fit_session_member(task, context, directory)
    return hyperparameters


def refit(
    task: Task,
    context: TrainingContext,
    hyperparameters: dict[str, Any],
    seed: int,
    directory: Path,
) -> None:
    titles = pd.concat([task.train, task.validation])
    builder = _create_builder(titles, task, hyperparameters["numbers"], seed)
    _add_members(builder, _fit_linear(builder, hyperparameters["C"]))
    builder.save_classifier(hyperparameters["weights"], directory)
    del builder  # lowers the peak memory
    if weights := hyperparameters.get("sessions"):
        _run_self_training(titles, context, directory).build_classifier(weights).save(directory)


def fit_session_member(
    task: Task, context: TrainingContext, directory: Path
) -> dict[str, float] | None:
    """Extend the classifier in `directory` and return the weights, or None if it is no better."""
    if not task.has_validation:
        logger.warning("the sessions are not used, because there is no validation score")
        return None
    self_training = _run_self_training(task.train, context, directory)
    weights = self_training.fit_weights(task.validation)
    classifier = self_training.build_classifier(weights)
    base_score, score = (_score_validation_rows(x, task) for x in (classifier.base, classifier))
    is_selected = score >= base_score + MIN_SESSION_GAIN
    logger.info(
        "validation score %.4f with the sessions and %.4f without them; the model %s them",
        *(score, base_score, "uses" if is_selected else "does not use"),
    )
    if not is_selected:
        return None
    classifier.save(directory)
    return weights


def _run_self_training(
    titles: pd.DataFrame, context: TrainingContext, directory: Path
) -> SelfTraining:
    return SelfTraining(
        NgramClassifier.load(directory),
        SESSION_VIEWS,
        titles,
        len(context.task.classes),
        context.get_browsing_sessions(),
        context.session_titles,
    )


def _score_validation_rows(classifier: Classifier, task: Task) -> float:
    labels = task.validation["label"].to_numpy()
    title_chunks = split_title_chunks(task.validation, len(task.classes))
    chunks = map(classifier.predict_probabilities, title_chunks)
    if task.is_binary:
        return compute_task_metric(labels, np.vstack(list(chunks)), task.positive_index)
    return compute_macro_f1(labels, np.concatenate([chunk.argmax(axis=1) for chunk in chunks]))


def _fit_base(task: Task, seed: int, directory: Path) -> dict[str, Any]:
    builder, use_numbers = _create_builder(task.train, task, False, seed), False
    inverse_penalty, score, layer = search_hyperparameter(
        LOGISTIC_INVERSE_PENALTIES if task.is_binary else HINGE_INVERSE_PENALTIES,
        lambda value: builder.evaluate_layer(_fit_linear(builder, value)),
    )
    if not task.is_binary:
        other_builder = _create_builder(task.train, task, True, seed)
        other_score, other_layer = other_builder.evaluate_layer(
            _fit_linear(other_builder, inverse_penalty)
        )
        if use_numbers := other_score > score:
            builder, layer = other_builder, other_layer
        del other_builder, other_layer  # lowers the peak memory
    _add_members(builder, layer)
    weights = builder.fit_weights()
    builder.save_classifier(weights, directory)
    return {"C": inverse_penalty, "numbers": use_numbers, "weights": weights}


def _create_builder(
    titles: pd.DataFrame, task: Task, use_numbers: bool, seed: int
) -> EnsembleBuilder:
    from shelfrank.titles.ngrams.ensemble import EnsembleBuilder

    views = BASE_VIEWS + NUMBER_VIEWS * use_numbers + STYLE_VIEWS * task.is_binary
    return EnsembleBuilder(views, titles, task, seed, HARD_NEGATIVE_COUNT)


def _fit_linear(builder: EnsembleBuilder, inverse_penalty: float) -> SparseLinear:
    return builder.fit_linear(
        "logistic" if builder.task.is_binary else "hinge", inverse_penalty, reweight=True
    )


def _add_members(builder: EnsembleBuilder, linear: SparseLinear) -> None:
    builder.add_layer("linear", linear, initial_weight=1)
    if not builder.task.is_binary:
        builder.add_embedding_bag()
        builder.add_class_profiles("normalised")
        builder.add_class_profiles("parts")
    builder.add_class_prior()
    builder.add_neighbor_votes("parts")
