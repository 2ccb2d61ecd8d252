"""A loaded classifier with its decision rule. Evaluation, `TitleModel` and the CLI all use it."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError
from shelfrank.datasets.predictions import append_output_columns
from shelfrank.storage.schemas.titles import ClassesRecord
from shelfrank.titles.acceptance import check_precision
from shelfrank.titles.confidence import ConfidenceModel
from shelfrank.titles.interfaces import Classifier, ClassPredictions, split_title_chunks

MODEL_KIND = "titles"


@dataclass(frozen=True)
class TitlePredictor:
    classifier: Classifier
    classes: ClassesRecord
    confidence_model: ConfidenceModel | None = None  # None in a study, and for format version 1

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        """Return [titles, classes]."""
        class_count = len(self.classes.labels)
        chunks = map(self.classifier.predict_probabilities, split_title_chunks(titles, class_count))
        return np.vstack([np.empty((0, class_count)), *chunks])

    def predict_classes(self, titles: pd.DataFrame, top_k: int = 0) -> ClassPredictions:
        """Apply the decision rule, and rank at most `top_k` classes, one chunk at a time."""
        class_count = len(self.classes.labels)
        chunks = map(self.classifier.predict_probabilities, split_title_chunks(titles, class_count))
        parts = [self.select_classes(np.empty((0, class_count)), top_k)]
        parts += [self.select_classes(probabilities, top_k) for probabilities in chunks]
        return ClassPredictions(*map(np.concatenate, zip(*parts, strict=True)))

    def select_classes(self, probabilities: np.ndarray, top_k: int = 0) -> ClassPredictions:
        """Apply the decision rule to `probabilities` [titles, classes]."""
        positive_index = self.classes.positive_index
        if positive_index is None:
            scores, class_indices = probabilities.max(axis=1), probabilities.argmax(axis=1)
        else:
            scores = probabilities[:, positive_index].astype(float)
            is_positive = scores > self.classes.threshold
            class_indices = np.where(is_positive, positive_index, 1 - positive_index)
        top_indices = np.empty((len(scores), 0), int)
        if top_k:
            top_indices = np.argsort(-probabilities, kind="stable")[:, :top_k].copy()
        return ClassPredictions(
            class_indices,
            probabilities[np.arange(len(scores)), class_indices],
            scores,
            top_indices,
            np.take_along_axis(probabilities, top_indices, axis=1),
        )

    def check_options(self, top_k: int | None, precision: float | None) -> None:
        """Raise InputError unless `append_predictions` can use these arguments."""
        is_integer = isinstance(top_k, Integral) and not isinstance(top_k, bool)
        if top_k is not None and not (is_integer and top_k > 0):
            raise InputError(f"`top_k` must be a positive int, got {top_k!r}")
        if precision is not None:
            check_precision(precision)
            if self.confidence_model is None:
                raise InputError(
                    "`precision` needs a calibrated confidence, which a model of format version 1 "
                    "lacks; train the model again"
                )

    def append_predictions(
        self,
        frame: pd.DataFrame,
        titles: pd.DataFrame,
        top_k: int | None = None,
        precision: float | None = None,
    ) -> pd.DataFrame:
        """Return `frame` with the output columns of its preprocessed `titles`."""
        predictions = self.predict_classes(titles, top_k or 0)
        labels = pd.array(self.classes.labels, "str")
        columns: dict[str, Any] = {
            "predicted_label": labels.take(predictions.class_indices),
            "score": predictions.scores,
        }
        if self.confidence_model:
            confidences = self.confidence_model.compute_confidences(titles, predictions)
            thresholds = self.confidence_model.search_thresholds(precision)
            columns["confidence"] = confidences
            columns["accepted"] = confidences >= thresholds[predictions.class_indices]
        for index, class_indices in enumerate(predictions.top_indices.T):
            columns[f"label_{index + 1}"] = labels.take(class_indices)
            columns[f"probability_{index + 1}"] = predictions.top_probabilities[:, index]
        return append_output_columns(frame, columns)
