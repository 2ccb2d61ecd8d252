"""The stacker: from the encoders' probabilities to a pair's predictions."""

from dataclasses import dataclass, field, replace
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from shelfrank.core.hardware import count_usable_cores
from shelfrank.core.logging import create_progress_bar
from shelfrank.datasets.labels import compute_expected_gain
from shelfrank.datasets.pairs import chunk_by_query
from shelfrank.datasets.predictions import Predictions, average_encoders
from shelfrank.stacking.calibration import apply_temperature
from shelfrank.stacking.decision import DecisionPolicy
from shelfrank.stacking.document_frequencies import DocumentFrequencies
from shelfrank.stacking.external import read_external_probabilities
from shelfrank.stacking.linear import LinearModel
from shelfrank.stacking.residual import ResidualModel
from shelfrank.stacking.term_vectors import TermVectors
from shelfrank.stacking.text_model import TextModel
from shelfrank.stacking.trees import TreeEnsemble
from shelfrank.storage.migrations import FormatVersion
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.stacker import (
    STACKER_FILE,
    TERM_VECTORS_FILE,
    TREES_FILE,
    DocumentFrequenciesRecord,
    LinearModelRecord,
    StackerRecord,
)

if TYPE_CHECKING:
    from shelfrank.stacking.features.base import FeatureContext

UNTUNED_ENCODER = "_untuned"  # no user's encoder can have this name
MIN_CHUNKS_PER_PROCESS = 2
MAX_PROCESSES = 8  # each uses up to a gigabyte


def select_encoder_rows(
    encoder_probabilities: dict[str, np.ndarray], rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the `rows` of each encoder's probabilities."""
    return {name: probabilities[rows] for name, probabilities in encoder_probabilities.items()}


@dataclass(frozen=True)
class Stacker:
    """Combines the encoders' probabilities. `Stacker()` predicts from their mean.

    It holds only NumPy arrays and Python values, so it can be pickled and used after a fork.

    Attributes:
        policy: Turns probabilities into decisions.
        temperature: Calibrates the encoder mean.
        residual_model: None if no output is stacked.
        text_model: The term statistics and the language detector of the features.
        categories: The known values of each categorical feature, in code order.
        external_models: The other models whose probabilities are averaged with the encoders'.
        untuned_gains: If set, the score is their expectation under the encoder UNTUNED_ENCODER.
        max_threads: The thread limit for evaluating the trees.
    """

    policy: DecisionPolicy = field(default_factory=DecisionPolicy)
    temperature: float = 1.0
    residual_model: ResidualModel | None = None
    text_model: TextModel = field(default_factory=TextModel)
    categories: dict[str, list[str]] = field(default_factory=dict)
    external_models: list[str] = field(default_factory=list)
    untuned_gains: list[float] | None = None
    max_threads: int = field(default_factory=count_usable_cores)

    def predict(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
        rows: np.ndarray | None = None,
        process_count: int = 1,
    ) -> Predictions:
        """Predict one chunk of whole lists at a time: features take far more memory than text.

        A pair's result is bit-identical for any row order and any other lists in the call.

        Args:
            pairs: Cleaned pairs.
            encoder_probabilities: Encoder name -> [pairs, 4], NaN where it does not cover a pair.
            group_ids: An integer for each pair. Pairs with equal ids form one list.
            rows: The ascending indices of the pairs to predict; all pairs by default.
            process_count: The maximum number of worker processes, for large inputs.

        Returns:
            The predictions for `rows`.

        Raises:
            ModelFileError: The model uses a feature that is not defined for these encoders.
        """
        rows = np.arange(len(pairs)) if rows is None else rows
        inputs = self._collect_inputs(pairs, encoder_probabilities)
        predictions = self._predict_rows(pairs, inputs, group_ids, rows, process_count)
        if self.untuned_gains is None:
            return predictions
        untuned = encoder_probabilities[UNTUNED_ENCODER][rows]
        return replace(predictions, score=compute_expected_gain(untuned, self.untuned_gains))

    def _predict_rows(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
        rows: np.ndarray,
        process_count: int,
    ) -> Predictions:
        if self.residual_model is None or not len(rows):
            encoder_mean = average_encoders(select_encoder_rows(encoder_probabilities, rows))
            calibrated_mean = apply_temperature(encoder_mean, self.temperature)
            return self.policy.apply_without_stacking(calibrated_mean)

        chunks = [rows[np.sort(chunk)] for chunk in chunk_by_query(group_ids[rows])]
        tasks = (
            (
                pairs if len(chunk) == len(pairs) else pairs.iloc[chunk],
                select_encoder_rows(encoder_probabilities, chunk),
                group_ids[chunk],
            )
            for chunk in chunks
        )
        results = starmap(self._predict_chunk, tasks)
        process_count = min(process_count, MAX_PROCESSES, len(chunks) // MIN_CHUNKS_PER_PROCESS)
        if process_count > 1:  # the text features hold the GIL, so threads would not help
            from joblib import delayed

            from shelfrank.core.processes import create_worker_pool

            pool = create_worker_pool(
                process_count, return_as="generator", batch_size=1, max_nbytes=None
            )
            results = pool(starmap(delayed(replace(self, max_threads=1)._predict_chunk), tasks))
        parts = []
        with create_progress_bar("stacking", len(rows)) as progress_bar:
            for chunk, predictions in zip(chunks, results, strict=True):
                parts.append((chunk, predictions))
                progress_bar.update(len(chunk))
        return Predictions.concatenate(parts)

    def _predict_chunk(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
    ) -> Predictions:
        model = self.residual_model
        assert model is not None
        context, matrix = self.build_features(pairs, encoder_probabilities, group_ids)
        return self.policy.apply(
            apply_temperature(context.encoder_mean, self.temperature),
            model.predict(matrix, context.encoder_mean, self.max_threads),
            context.list_sizes == 1,
        )

    def build_features(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
    ) -> tuple[FeatureContext, np.ndarray]:
        """Return the context of whole lists, and the residual model's [pairs, features] input."""
        # These import scipy.sparse and langdetect, which are slow and unused without stacking.
        from shelfrank.stacking.features.base import FeatureContext
        from shelfrank.stacking.features.registry import build_feature_matrix
        from shelfrank.stacking.pair_text import PairText

        assert self.residual_model is not None
        encoder_probabilities = self._collect_inputs(pairs, encoder_probabilities)
        context = FeatureContext(PairText(pairs, self.text_model), encoder_probabilities, group_ids)
        names = self.residual_model.trees.feature_names
        return context, build_feature_matrix(context, names, self.categories)

    def _collect_inputs(
        self, pairs: pd.DataFrame, encoder_probabilities: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Return the probabilities that make up the encoder mean."""
        trained = {n: p for n, p in encoder_probabilities.items() if n != UNTUNED_ENCODER}
        return trained | read_external_probabilities(pairs, self.external_models)

    def get_feature_importance(self) -> dict[str, float]:
        """Return each feature's fraction of the trees' split gain, highest first."""
        return self.residual_model.get_feature_importance() if self.residual_model else {}

    def save(self, directory: Path) -> None:
        """Write the stacker's files into the existing `directory`."""
        frequencies, vectors = self.text_model.document_frequencies, self.text_model.term_vectors
        if vectors.terms:
            np.save(directory / TERM_VECTORS_FILE, vectors.table)
        linear_record = None
        if self.residual_model:
            linear = self.residual_model.linear
            linear_record = LinearModelRecord(
                linear.mean.tolist(), linear.scale.tolist(), linear.weights.tolist()
            )
            (directory / TREES_FILE).write_text(self.residual_model.trees.model_text, "utf-8")
        record = StackerRecord(
            stacked_outputs=list(self.policy.stacked_outputs),
            substitute_threshold=self.policy.substitute_threshold,
            temperature=self.temperature,
            class_weights=self.policy.class_weights,
            detector=self.text_model.detector,
            categories=self.categories,
            document_frequencies=DocumentFrequenciesRecord(
                frequencies.title_count, frequencies.counts
            ),
            linear_model=linear_record,
            terms=vectors.terms,
            gains=self.policy.gains,
            external_models=self.external_models,
            untuned_gains=self.untuned_gains,
        )
        write_record(directory / STACKER_FILE, record)

    @classmethod
    def load(
        cls, directory: Path, threads: int | None = None, version: FormatVersion | None = None
    ) -> Self:
        """Read the files that `save` wrote.

        Args:
            directory: The stacker's directory.
            threads: The thread limit for evaluating the trees; all usable cores by default.
            version: The saved model's format version; the current one by default.

        Returns:
            The stacker.

        Raises:
            ModelFileError: `stacker.json` does not match its schema, or the trees are incomplete.
        """
        record = read_record(directory / STACKER_FILE, StackerRecord, version)
        term_vectors, residual_model = TermVectors(), None
        if record.terms:
            table = np.load(directory / TERM_VECTORS_FILE, allow_pickle=False)
            term_vectors = TermVectors(record.terms, table)
        if linear := record.linear_model:
            residual_model = ResidualModel(
                TreeEnsemble((directory / TREES_FILE).read_text("utf-8")),
                LinearModel(
                    np.array(linear.mean), np.array(linear.scale), np.array(linear.weights)
                ),
            )
        frequencies = DocumentFrequencies(
            record.document_frequencies.title_count, record.document_frequencies.counts
        )
        return cls(
            DecisionPolicy(
                tuple(record.stacked_outputs),
                record.substitute_threshold,
                record.class_weights,
                record.gains,
            ),
            record.temperature,
            residual_model,
            TextModel(frequencies, term_vectors, record.detector),
            record.categories,
            record.external_models,
            record.untuned_gains,
            threads or count_usable_cores(),
        )
