"""Stage `export`: ONNX graphs that have passed the parity gate."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings
from shelfrank.datasets.pairs import get_locale_mask
from shelfrank.export.exporter import export_encoder, list_export_targets
from shelfrank.export.fold_average import SAMPLE_ROWS, load_merged_folds
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import load_initial_model
from shelfrank.workflow.context import Artifacts, RunContext, StageResult
from shelfrank.workflow.paths import GRAPHS_DIRECTORY, get_fold_step, get_initial_model_step
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.train import TrainResult

EXPORT_VERSION, AVERAGE_VERSION = 3, 1


@dataclass(frozen=True)
class ExportResult(StageResult):
    fold_graphs: Artifacts  # one graph per fold, for the out-of-fold rows
    model_graphs: Artifacts  # for the saved model: `fold_graphs`, or one graph of the merged folds
    fold_keys: dict[str, str]  # step name -> artifact key of each exported fold
    encoders: dict[str, EncoderSettings]
    measurements: list[StepArtifact] | None = None  # of `select.lengths`, for the stage's time


def export_graphs(
    context: RunContext, prepared: PrepareResult, trained: TrainResult
) -> ExportResult:
    settings, fold_graphs, model_graphs = context.settings, {}, {}
    for name, encoder in settings.encoders.items():
        folds = trained.folds[name]
        write = partial(
            write_graphs,
            settings,
            name,
            prepared.dataset.train,
            trained.initial_models[name].path,
            [fold.path for fold in folds],
        )
        inputs: list[Any] = [
            [fold.key for fold in folds],
            encoder.locales,
            get_export_inputs(settings),
        ]
        inputs += [encoder.scoring_length] if encoder.scoring_length else []
        fold_graphs[name] = model_graphs[name] = context.directory.run_step(
            f"{GRAPHS_DIRECTORY}/{name}", inputs, partial(write, False), version=EXPORT_VERSION
        )
        if encoder.average_folds:
            model_graphs[name] = context.directory.run_step(
                f"work/average/{name}",
                [*inputs, AVERAGE_VERSION],
                partial(write, True),
                version=EXPORT_VERSION,
            )
    fold_keys = {
        get_fold_step(name, index): fold.key
        for name, folds in trained.folds.items()
        for index, fold in enumerate(folds)
    } | {get_initial_model_step(name): model.key for name, model in trained.initial_models.items()}
    return ExportResult(fold_graphs, model_graphs, fold_keys, settings.encoders)


def get_export_inputs(settings: Settings) -> list[Any]:
    """Return the cache inputs of an export. The targets depend on the hardware."""
    targets = list_export_targets(settings.export, settings.device)
    return [settings.export.get_cache_fields(), targets]


def write_graphs(
    settings: Settings,
    name: str,
    train: pd.DataFrame,
    initial_model: Path,
    fold_files: list[Path],
    average_folds: bool,
    directory: Path,
) -> None:
    """Export encoder `name`: a graph per fold, or one graph of the merged folds."""
    encoder, tokenizer = settings.encoders[name], PairTokenizer.load(initial_model)
    if encoder.scoring_length:
        tokenizer = replace(tokenizer, max_length=min(encoder.scoring_length, encoder.token_limit))
    rows = np.flatnonzero(get_locale_mask(encoder.locales, train))
    adapter = load_initial_model(initial_model)
    if average_folds:
        sample = tokenizer.tokenize_pairs(train.iloc[rows[:SAMPLE_ROWS]])
        load_merged_folds(adapter, fold_files, tokenizer.template, sample)
    export_encoder(
        adapter,
        tokenizer,
        [None] if average_folds else fold_files,
        lambda sample: tokenizer.tokenize_pairs(train.iloc[rows[sample]]),
        encoder,
        settings.export,
        settings.device,
        directory,
    )
