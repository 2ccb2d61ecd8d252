"""The confidence above which predictions reach a requested precision, and what it accepts."""

from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np

from shelfrank.core.errors import InputError
from shelfrank.storage.schemas.titles import CoverageRecord
from shelfrank.titles.arrays import read_arrays

VALIDATION_OUTCOMES_FILE = "validation_outcomes.npz"
Z_SCORE = 1.2816  # of a one-sided 90% interval
MIN_THRESHOLD = 0.5  # applies if even the least confident validation rows reach the precision
CALIBRATION_BIN_COUNT = 10


def check_precision(precision: object) -> None:
    if not (isinstance(precision, Real) and 0 < float(precision) < 1):
        raise InputError(
            f"`precision` must be above 0 and below 1, such as 0.95; got {precision!r}"
        )


def compute_wilson_lower_bound(success_counts: np.ndarray, trial_counts: np.ndarray) -> np.ndarray:
    variances = success_counts * (1 - success_counts / trial_counts) + Z_SCORE**2 / 4
    centers = success_counts + Z_SCORE**2 / 2
    return (centers - Z_SCORE * np.sqrt(variances)) / (trial_counts + Z_SCORE**2)


def search_acceptance_threshold(
    confidences: np.ndarray, is_correct: np.ndarray, precision: float
) -> float:
    """Return the lowest confidence whose accepted rows reach `precision`, or infinity.

    The lower bound of the precision is compared: with its estimate, new rows would fall short of
    `precision` half of the time.
    """
    negated_thresholds, ranks = np.unique(-confidences, return_inverse=True)
    bounds = compute_wilson_lower_bound(
        np.bincount(ranks, is_correct).cumsum(), np.bincount(ranks).cumsum()
    )
    thresholds = -negated_thresholds
    is_valid = (bounds >= precision) & (thresholds >= min(MIN_THRESHOLD, precision))
    return float(thresholds[is_valid].min(initial=np.inf))


@dataclass(frozen=True)
class PredictionOutcomes:
    """Predictions for labeled rows. Each array is [rows]."""

    class_indices: np.ndarray
    confidences: np.ndarray
    is_correct: np.ndarray

    def search_thresholds(self, precision: float, class_count: int) -> np.ndarray:
        """Return [classes]: the lowest accepted confidence for each predicted class.

        Two classes have separate thresholds, because the majority class would hide the errors of a
        rare one. More classes have too few rows each, and share one.
        """
        masks = [self.class_indices == index for index in (0, 1)] if class_count == 2 else [...]
        thresholds = [
            search_acceptance_threshold(self.confidences[mask], self.is_correct[mask], precision)
            for mask in masks
        ]
        return np.resize(thresholds, class_count)

    def compute_accepted_mask(self, thresholds: np.ndarray) -> np.ndarray:
        return self.confidences >= thresholds[self.class_indices]

    def compute_coverage(self, thresholds: np.ndarray) -> CoverageRecord:
        """Summarize at least one row."""
        is_accepted = self.compute_accepted_mask(thresholds)
        errors = np.bincount(self.compute_bin_indices(), self.confidences - self.is_correct)
        return CoverageRecord(
            coverage=float(is_accepted.mean()),
            precision=float(self.is_correct[is_accepted].mean()) if is_accepted.any() else None,
            accuracy=float(self.is_correct.mean()),
            calibration_error=float(np.abs(errors).sum() / len(is_accepted)),
        )

    def compute_bin_indices(self) -> np.ndarray:
        """Return each row's index among `CALIBRATION_BIN_COUNT` equal ranges of confidence."""
        indices = (self.confidences * CALIBRATION_BIN_COUNT).astype(int)
        return np.minimum(indices, CALIBRATION_BIN_COUNT - 1)

    def save(self, directory: Path) -> None:
        np.savez(
            directory / VALIDATION_OUTCOMES_FILE,
            classes=self.class_indices,
            confidences=self.confidences,
            is_correct=self.is_correct,
        )

    @classmethod
    def load(cls, directory: Path) -> Self:
        path = directory / VALIDATION_OUTCOMES_FILE
        return cls(*read_arrays(path, "classes", "confidences", "is_correct"))
