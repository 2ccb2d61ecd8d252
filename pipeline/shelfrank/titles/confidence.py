"""The probability that a predicted label is correct, for any title model.

A softmax only compares the classes, so one word can give a high probability to a title from another
domain. The confidence therefore also depends on how many of the title's words occur in training.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from shelfrank.core.numerics import fit_softmax_regression
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.titles import CONFIDENCE_FILE, ConfidenceRecord
from shelfrank.titles.acceptance import PredictionOutcomes
from shelfrank.titles.familiarity import ClassWordIndex, WordStatistics
from shelfrank.titles.interfaces import ClassPredictions
from shelfrank.titles.task import Task

MIN_PROBABILITY = 1e-6
# In the order of `_build_features`. The prior weights return the probability unchanged.
PRIOR_WEIGHTS = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
WEIGHT_BOUNDS = ((0, None),) * 3 + ((None, None),) * 3
PENALTY = 1.0
# Validation rows have no titles from another domain, so a regression cannot learn to reject them.
# Instead, the confidence falls quadratically below this quantile of their familiarity.
FAMILIARITY_QUANTILE = 0.1
MIN_REFERENCE_FAMILIARITY = 0.1


@dataclass(frozen=True)
class ConfidenceModel:
    record: ConfidenceRecord
    word_index: ClassWordIndex
    validation_outcomes: PredictionOutcomes  # they determine the threshold of any precision

    @classmethod
    def fit(cls, task: Task, predictions: ClassPredictions, precision: float) -> Self:
        """Calibrate on `predictions` for `task.validation`, from a model of `task.train` alone."""
        word_index = ClassWordIndex.build(task.train, len(task.classes))
        statistics = word_index.compute_statistics(task.validation, predictions.class_indices)
        is_correct = predictions.class_indices == task.validation["label"].to_numpy()
        weights, reference = np.array(PRIOR_WEIGHTS), MIN_REFERENCE_FAMILIARITY
        if len(is_correct):
            features = _build_features(predictions, statistics, len(task.classes))
            weights = fit_softmax_regression(
                np.stack([np.zeros_like(features), features], axis=1),
                np.c_[~is_correct, is_correct].astype(float),
                PENALTY,
                prior_weights=weights,
                bounds=WEIGHT_BOUNDS,
            )
            quantile = np.quantile(statistics.familiarity, FAMILIARITY_QUANTILE)
            reference = max(reference, float(quantile))
        record = ConfidenceRecord(weights.tolist(), reference, float(precision))
        confidences = _compute_confidences(record, predictions, statistics, len(task.classes))
        outcomes = PredictionOutcomes(predictions.class_indices, confidences, is_correct)
        return cls(record, word_index, outcomes)

    @property
    def class_count(self) -> int:
        return self.word_index.document_frequencies.shape[0]

    def compute_confidences(
        self, titles: pd.DataFrame, predictions: ClassPredictions
    ) -> np.ndarray:
        statistics = self.word_index.compute_statistics(titles, predictions.class_indices)
        return _compute_confidences(self.record, predictions, statistics, self.class_count)

    def search_thresholds(self, precision: float | None = None) -> np.ndarray:
        """Return [classes] for `precision`, by default the one that training requested."""
        precision = self.record.precision if precision is None else precision
        return self.validation_outcomes.search_thresholds(precision, self.class_count)

    def save(self, directory: Path) -> None:
        write_record(directory / CONFIDENCE_FILE, self.record)
        self.word_index.save(directory)
        self.validation_outcomes.save(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        return cls(
            read_record(directory / CONFIDENCE_FILE, ConfidenceRecord),
            ClassWordIndex.load(directory),
            PredictionOutcomes.load(directory),
        )


def _build_features(
    predictions: ClassPredictions, statistics: WordStatistics, class_count: int
) -> np.ndarray:
    """Return [titles, features]. Each class of a binary task has its own intercept."""
    return np.column_stack(
        [
            logit(
                predictions.probabilities.astype(float).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
            ),
            statistics.vocabulary_fractions,
            statistics.class_fractions,
            np.log1p(statistics.word_counts),
            predictions.class_indices * (class_count == 2),
            np.ones(len(statistics.word_counts)),
        ]
    )


def _compute_confidences(
    record: ConfidenceRecord,
    predictions: ClassPredictions,
    statistics: WordStatistics,
    class_count: int,
) -> np.ndarray:
    logits = (_build_features(predictions, statistics, class_count) * record.weights).sum(axis=1)
    return expit(logits) * np.minimum(1, statistics.familiarity / record.reference_familiarity) ** 2
