"""A model's predictions for pairs, as arrays and as table columns."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import (
    GAINS,
    LABEL_CODES,
    PROBABILITY_COLUMNS,
    SUBSTITUTE,
    Gains,
    compute_expected_gain,
)
from shelfrank.datasets.pairs import drop_body_columns
from shelfrank.tables.names import normalize_header


@dataclass
class Predictions:
    """The outputs of a relevance model, one row per pair."""

    probabilities: np.ndarray  # [pairs, 4]
    predicted: np.ndarray  # class indices; with class weights, not always the most probable class
    score: np.ndarray  # higher ranks first
    is_substitute: np.ndarray

    @classmethod
    def from_probabilities(cls, probabilities: np.ndarray, gains: Gains = GAINS) -> Self:
        """Use the most probable class, the expected gain and a substitute threshold of 0.5."""
        return cls(
            probabilities,
            probabilities.argmax(axis=1),
            compute_expected_gain(probabilities, gains),
            probabilities[:, SUBSTITUTE] > 0.5,
        )

    @classmethod
    def concatenate(cls, parts: Iterable[tuple[np.ndarray, Self]]) -> Self:
        """Merge (row indices, predictions) parts, in ascending order of row index."""
        row_indices, predictions = zip(*parts, strict=True)
        order = np.argsort(np.concatenate(row_indices))
        return cls(
            *(
                np.concatenate([getattr(part, field.name) for part in predictions])[order]
                for field in fields(cls)
            )
        )

    def take(self, rows: np.ndarray) -> Self:
        """Return the predictions at the indices or mask `rows`."""
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def save(self, path: Path) -> None:
        """Write an `.npz` file."""
        np.savez(
            path,
            probabilities=self.probabilities,
            predicted=self.predicted,
            score=self.score,
            is_substitute=self.is_substitute,
        )

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a file that `save` wrote."""
        with np.load(path) as arrays:
            return cls(
                arrays["probabilities"],
                arrays["predicted"],
                arrays["score"],
                arrays["is_substitute"],
            )

    def to_evaluation_frame(self, pairs: pd.DataFrame) -> pd.DataFrame:
        """Return `pairs` with the columns that metrics and submissions read.

        `confidence` is the probability of the predicted class.
        """
        return drop_body_columns(pairs).assign(
            predicted=self.predicted,
            score=self.score,
            is_substitute=self.is_substitute,
            confidence=self.probabilities[np.arange(len(self.predicted)), self.predicted],
        )

    def append_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the label, probability, score and substitute columns."""
        columns = {
            "predicted_label": pd.array(np.array(LABEL_CODES)[self.predicted], dtype="str"),
            **dict(zip(PROBABILITY_COLUMNS, self.probabilities.T, strict=True)),
            "score": self.score,
            "is_substitute": self.is_substitute,
        }
        return append_output_columns(frame, columns)


def average_encoders(encoder_probabilities: dict[str, np.ndarray]) -> np.ndarray:
    """Return the encoder mean: for each pair, the mean over the encoders that are not NaN."""
    return np.nanmean(
        [encoder_probabilities[name] for name in sorted(encoder_probabilities)], axis=0
    )


def append_output_columns(frame: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """Append `columns` to `frame`, renaming a conflicting input column to `input_<header>`."""
    new_headers = {}
    for header in frame.columns:
        if normalize_header(header) in columns:
            new_headers[header] = f"input_{header}"
            while new_headers[header] in frame.columns:
                new_headers[header] = f"input_{new_headers[header]}"
    input_frame = frame.rename(columns=new_headers) if new_headers else frame
    return pd.concat([input_frame, pd.DataFrame(columns, frame.index)], axis=1)
