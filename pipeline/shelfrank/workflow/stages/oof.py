"""Stage `oof`: the encoders' probabilities for training rows, out of fold, and for test rows."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.core.types import Device
from shelfrank.datasets.labels import LABEL_CODES, PROBABILITY_COLUMNS, compute_expected_gain
from shelfrank.datasets.pairs import CONTENT_COLUMNS, hash_columns
from shelfrank.datasets.predictions import Predictions, average_encoders
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.tables.writing import write_table
from shelfrank.workflow.context import Artifacts, RunContext, StageResult, get_artifact_keys
from shelfrank.workflow.paths import OOF_FILE
from shelfrank.workflow.stages.export import ExportResult
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.train import TrainResult
from shelfrank.workflow.stages.untuned import TEST_STEP, UntunedReranker, score_untuned

SCORING_VERSION, TABLE_VERSION = 1, 1
TABLE_COLUMNS = ["example_id", "query_id", "query", "locale", "product_id", "product_title"]


@dataclass(frozen=True)
class OofResult(StageResult):
    train_probabilities: Artifacts  # each row from the fold that did not train on it
    test_probabilities: Artifacts  # from the saved model's graphs
    table: StepArtifact
    untuned_step: StepArtifact
    untuned_test_probabilities: StepArtifact | None = None  # None if there is no reranker

    @property
    def untuned(self) -> UntunedReranker | None:
        return UntunedReranker.find(self.untuned_step.path)

    def load_untuned_scores(self) -> list[np.ndarray] | None:
        """Return the training and the test rows' scores, or None if no encoder is a reranker.

        Training rows outside the baseline's sample have NaN.
        """
        untuned, test = self.untuned, self.untuned_test_probabilities
        if untuned is None or test is None:
            return None
        splits = untuned.load_train_probabilities(), np.load(test.path)
        return [compute_expected_gain(split, untuned.record.gains) for split in splits]


def score_out_of_fold(
    context: RunContext, prepared: PrepareResult, trained: TrainResult, exported: ExportResult
) -> OofResult:
    dataset = prepared.dataset
    train = _score_split(context, "train", dataset.train, exported.fold_graphs)
    test = _score_split(context, "test", dataset.test, exported.model_graphs)
    table = context.directory.run_step(
        OOF_FILE,
        [prepared.artifact.key, get_artifact_keys(train)],
        partial(_write_oof_table, dataset.train, train, context.settings.data.gains),
        version=TABLE_VERSION,
    )
    untuned_step, untuned_test = score_untuned(context, dataset.train, trained), None
    if untuned := UntunedReranker.find(untuned_step.path):
        untuned_test = context.directory.run_step(
            TEST_STEP,
            [untuned_step.key, hash_columns(dataset.test, CONTENT_COLUMNS)],
            partial(_write_probabilities, untuned.graphs, context.settings.device, dataset.test),
            version=SCORING_VERSION,
        )
    return OofResult(train, test, table, untuned_step, untuned_test)


def load_probabilities(artifacts: Artifacts) -> dict[str, np.ndarray]:
    return {name: np.load(artifact.path) for name, artifact in artifacts.items()}


def _score_split(
    context: RunContext, split: str, pairs: pd.DataFrame, graphs: Artifacts
) -> Artifacts:
    content_digest = hash_columns(pairs, CONTENT_COLUMNS)
    return {
        name: context.directory.run_step(
            f"work/oof/{name}/{split}.npy",
            [artifact.key, content_digest],
            partial(_write_probabilities, artifact.path, context.settings.device, pairs),
            version=SCORING_VERSION,
        )
        for name, artifact in graphs.items()
    }


def predict_out_of_fold(encoder: OnnxEncoder, pairs: pd.DataFrame) -> np.ndarray:
    """Return each training pair's probabilities from the graph of its own fold."""
    probabilities = np.empty((len(pairs), len(LABEL_CODES)))
    for fold, rows in pairs.groupby("fold").indices.items():
        probabilities[rows] = encoder.predict(pairs.iloc[rows], int(fold))
    return probabilities


def _write_probabilities(graphs: Path, device: Device, pairs: pd.DataFrame, path: Path) -> None:
    encoder = OnnxEncoder(graphs, device)
    np.save(
        path, predict_out_of_fold(encoder, pairs) if "fold" in pairs else encoder.predict(pairs)
    )


def _write_oof_table(
    train: pd.DataFrame, artifacts: Artifacts, gains: list[float], path: Path
) -> None:
    encoder_probabilities = load_probabilities(artifacts)
    labels = np.array(LABEL_CODES)[train["label"]]
    table = train[TABLE_COLUMNS].assign(esci_label=labels, fold=train["fold"])
    for name, probabilities in encoder_probabilities.items():
        table[[f"{name}_{column}" for column in PROBABILITY_COLUMNS]] = probabilities
    mean = Predictions.from_probabilities(average_encoders(encoder_probabilities), gains)
    write_table(mean.append_columns(table), path)
