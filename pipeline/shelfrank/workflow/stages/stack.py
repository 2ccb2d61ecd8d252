"""Stage `stack`: the stacker, fitted on out-of-fold probabilities, and the saved model."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.datasets.labels import compute_expected_gain
from shelfrank.datasets.pairs import drop_body_columns, hash_columns, list_product_fields
from shelfrank.datasets.predictions import Predictions, average_encoders
from shelfrank.datasets.targets import TARGET_COLUMNS
from shelfrank.datasets.user_features import FEATURE_PREFIX, get_feature_kinds
from shelfrank.evaluation.metrics import compute_metrics, compute_summary_metrics, fill_task_flags
from shelfrank.evaluation.uncertainty import compare_systems, compute_intervals
from shelfrank.inference.saving import InputSchema, save_model
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.model import Stacker
from shelfrank.stacking.untuned_fallback import apply_untuned_fallback, compare_with_untuned
from shelfrank.storage.files import hash_values, read_json, write_json
from shelfrank.storage.migrations import FORMAT_VERSIONS
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.workflow import paths
from shelfrank.workflow.context import RunContext, StageResult, get_artifact_keys
from shelfrank.workflow.stages.export import ExportResult
from shelfrank.workflow.stages.oof import OofResult, load_probabilities
from shelfrank.workflow.stages.prepare import PrepareResult

STACKER_VERSION = 3
OOF_METRICS_FILE = "metrics.json"
# Later stages' outputs, which describe the previous model once that is replaced.
DEPENDENT_OUTPUTS = (
    paths.STUDENT_DIRECTORY,
    paths.PREDICTIONS_FILE,
    paths.SUBMISSION_DIRECTORY,
    paths.METRICS_FILE,
    paths.REPORT_FILE,
)


@dataclass(frozen=True)
class StackResult(StageResult):
    stacker: StepArtifact
    model: StepArtifact
    input_schema: InputSchema
    ensemble_key: str  # unlike `model.key`, unchanged if the same ensemble is saved again
    operating_points: list[dict[str, Any]]

    def load_oof_predictions(self) -> Predictions:
        return Predictions.load(self.stacker.path / paths.OOF_PREDICTIONS_FILE)

    def load_oof_metrics(self) -> dict[str, Any]:
        points = {"operating_points": self.operating_points} if self.operating_points else {}
        return read_json(self.stacker.path / OOF_METRICS_FILE) | points


def stack_encoders(
    context: RunContext,
    prepared: PrepareResult,
    exported: ExportResult,
    scored: OofResult,
    operating_points: list[dict[str, Any]],
) -> StackResult:
    settings, train, directory = context.settings, prepared.dataset.train, context.directory
    optional_columns = [
        name
        for name in train
        if name.startswith(FEATURE_PREFIX) or name in (*TARGET_COLUMNS, "has_label")
    ]
    stacker = directory.run_step(
        paths.STACK_STEP,
        [
            get_artifact_keys(scored.train_probabilities),
            hash_columns(train, ("query_key", "label", "fold", *optional_columns)),
            [optional_columns, list(settings.stack.get_external_paths()), settings.data.gains],
            settings.stack.get_cache_fields(len(train)),
            settings.stack.untuned_fallback and scored.untuned_step.key,
            settings.seed,
            FORMAT_VERSIONS["relevance"],
        ],
        partial(_write_stacker, settings, train, scored),
        version=STACKER_VERSION,
    )
    input_schema = InputSchema(
        locales=sorted(train["locale"].unique()),
        headers=settings.columns.model_dump(exclude_none=True),
        product_fields=list_product_fields(train),
        features=get_feature_kinds(train),
    )

    def replace_model(model_directory: Path) -> None:
        graphs = [artifact.path for artifact in exported.model_graphs.values()]
        fitted = Stacker.load(stacker.path)
        if fitted.untuned_gains and scored.untuned:
            graphs.append(scored.untuned.graphs)
        save_model(model_directory, graphs, fitted, input_schema)
        directory.discard(*DEPENDENT_OUTPUTS)

    ensemble_key = hash_values(get_artifact_keys(exported.model_graphs), stacker.key)
    model = directory.run_step(
        paths.MODEL_DIRECTORY,
        [ensemble_key, input_schema],
        replace_model,
        version=FORMAT_VERSIONS["relevance"],
    )
    context.write_settings()
    # Last, because `shelfrank export` relies on the model and the settings if these keys match.
    directory.run_step(
        paths.MODEL_FOLDS_FILE, model.key, lambda path: write_json(path, exported.fold_keys)
    )
    return StackResult(stacker, model, input_schema, ensemble_key, operating_points)


def summarize_predictions(predictions: Predictions, pairs: pd.DataFrame) -> dict[str, Any]:
    """Return the summary metrics of `predictions` for judged `pairs`."""
    return compute_summary_metrics(fill_task_flags(predictions.to_evaluation_frame(pairs)))


def _write_stacker(
    settings: Settings, train: pd.DataFrame, scored: OofResult, directory: Path
) -> None:
    encoder_probabilities = load_probabilities(scored.train_probabilities)
    gains = settings.data.gains
    stacker, predictions, details = fit_stacker(
        train,
        encoder_probabilities,
        settings.stack,
        settings.seed,
        gains,
        list(settings.stack.get_external_paths()),
    )
    if settings.stack.untuned_fallback and (untuned := scored.untuned):
        untuned_gains = untuned.record.gains
        sample_scores = compute_expected_gain(untuned.load_train_probabilities(), untuned_gains)
        comparison = compare_with_untuned(train, predictions.score, sample_scores, gains)
        details["untuned_fallback"] = comparison
        if comparison["kept"] == "untuned":
            probabilities = untuned.complete_train_probabilities(train, settings.device)
            stacker, predictions = apply_untuned_fallback(
                stacker, predictions, probabilities, untuned_gains
            )
    stacker.save(directory)
    predictions.save(directory / paths.OOF_PREDICTIONS_FILE)

    stacked_rows = predictions.to_evaluation_frame(train)
    encoder_mean = Predictions.from_probabilities(average_encoders(encoder_probabilities), gains)
    mean_rows = encoder_mean.to_evaluation_frame(train)
    encoder_metrics = {}
    for name, probabilities in encoder_probabilities.items():
        is_covered = ~np.isnan(probabilities[:, 0])
        encoder_metrics[name] = summarize_predictions(
            Predictions.from_probabilities(probabilities[is_covered], gains),
            drop_body_columns(train)[is_covered],
        )
    metrics = compute_metrics(stacked_rows) | {
        "intervals": compute_intervals(stacked_rows),
        "encoders": encoder_metrics,
        "blend": compute_metrics(mean_rows),
        "over_blend": compare_systems(stacked_rows, mean_rows),
        "feature_importance": stacker.get_feature_importance(),
    }
    write_json(directory / OOF_METRICS_FILE, metrics | details)
