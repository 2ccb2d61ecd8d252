"""Selecting the cheapest encoder and token limit that rank as well as the best, out of fold."""

import tempfile
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.config.training import SelectSettings
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import compute_expected_gain, get_label_gains
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.evaluation.metrics import compute_query_ndcg
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.storage.schemas.operating_points import OperatingPointRecord
from shelfrank.training.checkpoints import load_initial_model
from shelfrank.workflow.context import RunContext
from shelfrank.workflow.stages.export import EXPORT_VERSION, get_export_inputs, write_graphs
from shelfrank.workflow.stages.oof import predict_out_of_fold
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.train import TrainResult

MAX_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class SelectionResult:
    settings: Settings  # after a selection: only the selected encoder, and no `select.lengths`
    points: list[dict[str, Any]]  # as in `metrics.json`
    measurements: list[StepArtifact]


def select_operating_point(
    context: RunContext, prepared: PrepareResult, trained: TrainResult
) -> SelectionResult:
    """Measure each encoder at each of `select.lengths`, and keep one combination."""
    settings = context.settings
    if not settings.select.lengths:
        return SelectionResult(settings, [], [])
    measurements = [
        context.directory.run_step(
            f"work/select/{name}.json",
            [
                [fold.key for fold in trained.folds[name]],
                [settings.select.lengths, settings.data.gains, get_export_inputs(settings)],
            ],
            partial(_measure_encoder, settings, name, prepared.dataset.train, trained),
            version=EXPORT_VERSION,
        )
        for name in settings.encoders
    ]
    points = [p for m in measurements for p in read_record(m.path, list[OperatingPointRecord])]
    selected = select_cheapest_point(points, settings.select.max_ndcg_loss)
    logger.info("Selected %s: out-of-fold nDCG@10 %.4f.", selected.name, selected.ndcg_at_10)
    summaries = [
        {
            "name": point.name,
            "milliseconds_per_pair": point.milliseconds_per_pair,
            "ndcg_at_10": point.ndcg_at_10,
            "selected": point is selected,
        }
        for point in points
    ]
    return SelectionResult(
        _restrict_settings(settings, selected.encoder, selected.length), summaries, measurements
    )


def _restrict_settings(settings: Settings, name: str, scoring_length: int | None) -> Settings:
    """Return the settings of one operating point. A run with them makes no further selection."""
    encoder = settings.encoders[name].model_copy(update={"scoring_length": scoring_length})
    return settings.model_copy(update={"encoders": {name: encoder}, "select": SelectSettings()})


def select_cheapest_point(
    points: list[OperatingPointRecord], max_ndcg_loss: float
) -> OperatingPointRecord:
    """Compare multiplications instead of times, so that the result is the same on any machine."""
    min_ndcg = max(point.ndcg_at_10 for point in points) - max_ndcg_loss
    candidates = (point for point in points if point.ndcg_at_10 >= min_ndcg)
    return min(candidates, key=lambda point: (point.multiplications_per_pair, -point.length))


def _measure_encoder(
    settings: Settings, name: str, train: pd.DataFrame, trained: TrainResult, path: Path
) -> None:
    group_ids = get_group_ids(train)  # the rows are in a random order, and so are these ids
    query_count = max(1, np.searchsorted(np.bincount(group_ids).cumsum(), MAX_SAMPLE_ROWS))
    pairs, group_ids = train[group_ids < query_count], group_ids[group_ids < query_count]
    labels, gains = pairs["label"].to_numpy(), settings.data.gains
    initial_model, max_length = (
        trained.initial_models[name].path,
        settings.encoders[name].token_limit,
    )
    model, points = load_initial_model(initial_model).model, []
    with tempfile.TemporaryDirectory(dir=path.parent) as temporary_directory:
        (graphs := Path(temporary_directory, name)).mkdir()
        fold_files = [fold.path for fold in trained.folds[name]]
        export_settings = _restrict_settings(settings, name, None)  # graphs for every length
        write_graphs(export_settings, name, train, initial_model, fold_files, False, graphs)
        encoder = OnnxEncoder(graphs, settings.device)
        for length in sorted({min(length, max_length) for length in settings.select.lengths}):
            encoder.pair_tokenizer = replace(encoder.pair_tokenizer, max_length=length)
            start_time = time.perf_counter()
            scores = compute_expected_gain(predict_out_of_fold(encoder, pairs), gains)
            seconds = time.perf_counter() - start_time
            ndcg = compute_query_ndcg(group_ids, labels, scores, 10, get_label_gains(labels, gains))
            token_count = encoder.pair_tokenizer.tokenize_pairs(pairs).lengths.mean()
            points.append(
                OperatingPointRecord(
                    encoder=name,
                    length=length,
                    ndcg_at_10=float(ndcg.mean()),
                    milliseconds_per_pair=1000 * seconds / len(pairs),
                    multiplications_per_pair=float(
                        token_count * model.num_parameters(exclude_embeddings=True)
                    ),
                )
            )
    write_record(path, list(points))
