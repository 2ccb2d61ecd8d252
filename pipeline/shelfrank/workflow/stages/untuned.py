"""An encoder's checkpoint before training: a baseline, and the fallback for ranking."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings
from shelfrank.core.types import Device
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import CONTENT_COLUMNS, hash_columns
from shelfrank.datasets.splits import select_holdout_rows
from shelfrank.export.exporter import export_encoder
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.stacking.model import UNTUNED_ENCODER
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.storage.schemas.stacker import UntunedScoringRecord
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import load_initial_model
from shelfrank.training.head_transfer import is_transferred_classifier
from shelfrank.workflow.context import Artifacts, RunContext, get_artifact_keys
from shelfrank.workflow.stages.export import EXPORT_VERSION, get_export_inputs
from shelfrank.workflow.stages.train import TrainResult

UNTUNED_STEP, RECORD_FILE = "work/oof/untuned", "untuned.json"
TRAIN_FILE, TEST_STEP = "train.npy", "work/oof/untuned_test.npy"
# The baseline scores a sample of whole training queries that reaches both of these sizes.
SAMPLE_QUERY_COUNT, SAMPLE_ROW_COUNT = 2_000, 10_000


@dataclass(frozen=True)
class UntunedReranker:
    """The directory of UNTUNED_STEP: the graphs, and the training sample's probabilities."""

    directory: Path

    @classmethod
    def find(cls, directory: Path) -> UntunedReranker | None:
        """Return None if no encoder of the run starts from a reranker."""
        return cls(directory) if (directory / RECORD_FILE).exists() else None

    @property
    def record(self) -> UntunedScoringRecord:
        return read_record(self.directory / RECORD_FILE, UntunedScoringRecord)

    @property
    def graphs(self) -> Path:
        return self.directory / UNTUNED_ENCODER

    def load_train_probabilities(self) -> np.ndarray:
        """Return [training rows, 4], which is NaN outside the sample."""
        return np.load(self.directory / TRAIN_FILE)

    def complete_train_probabilities(self, train: pd.DataFrame, device: Device) -> np.ndarray:
        """Return `load_train_probabilities`, with the other rows of `train` scored too."""
        probabilities = self.load_train_probabilities()
        if (is_missing := np.isnan(probabilities[:, 0])).any():
            probabilities[is_missing] = OnnxEncoder(self.graphs, device).predict(train[is_missing])
        return probabilities


def score_untuned(context: RunContext, train: pd.DataFrame, trained: TrainResult) -> StepArtifact:
    """Score with the first encoder that has a trained head, all its layers and every locale."""
    settings = context.settings
    names = [n for n, e in trained.encoders.items() if e.locales is None and e.layers is None]
    initial_models = {name: trained.initial_models[name] for name in names}
    return context.directory.run_step(
        UNTUNED_STEP,
        [
            list(get_artifact_keys(initial_models).items()),
            [hash_columns(train, CONTENT_COLUMNS), settings.seed],
            get_export_inputs(settings),
            settings.data.gains,
        ],
        partial(_write_untuned, settings, initial_models, train),
        version=EXPORT_VERSION,
    )


def prepare_untuned_head(adapter: ArchitectureAdapter, gains: list[float]) -> list[float]:
    """Make an initial model's probabilities rank as its checkpoint does, and return their gains."""
    if is_transferred_classifier(adapter.classifier.weight):
        return gains
    with torch.no_grad():  # p_exact then increases with the reranker's score
        adapter.classifier.weight[1:] = 0
    return [1, 0, 0, 0]


def write_untuned_graphs(
    settings: Settings, initial_model: Path, train: pd.DataFrame, directory: Path
) -> list[float] | None:
    """Export an initial model, and return the gains of its score; None if it has no head."""
    adapter, tokenizer = load_initial_model(initial_model), PairTokenizer.load(initial_model)
    if not adapter.classifier.weight.any():
        return None
    gains = prepare_untuned_head(adapter, settings.data.gains)
    directory.mkdir()
    export_encoder(
        adapter,
        tokenizer,
        [None],
        lambda rows: tokenizer.tokenize_pairs(train.iloc[rows]),
        EncoderSettings(checkpoint=str(initial_model)),
        settings.export,
        settings.device,
        directory,
    )
    return gains


def select_sample_rows(queries: pd.Series, seed: int) -> np.ndarray:
    fraction = max(SAMPLE_QUERY_COUNT / queries.nunique(), SAMPLE_ROW_COUNT / len(queries))
    return select_holdout_rows(queries, fraction, seed, "untuned")


def _write_untuned(
    settings: Settings, initial_models: Artifacts, train: pd.DataFrame, directory: Path
) -> None:
    graphs = UntunedReranker(directory).graphs
    for name, initial_model in initial_models.items():
        if gains := write_untuned_graphs(settings, initial_model.path, train, graphs):
            rows = select_sample_rows(train["query"], settings.seed)
            probabilities = np.full((len(train), len(LABEL_CODES)), np.nan)
            probabilities[rows] = OnnxEncoder(graphs, settings.device).predict(train[rows])
            np.save(directory / TRAIN_FILE, probabilities)
            write_record(directory / RECORD_FILE, UntunedScoringRecord(name, gains))
            return
