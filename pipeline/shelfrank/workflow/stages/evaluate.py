"""Stage `evaluate`: `metrics.json` and `report.html`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from shelfrank.core.logging import logger
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.datasets.user_columns import ENGINE_SCORE_COLUMN
from shelfrank.evaluation.baselines import Baseline, evaluate_baselines
from shelfrank.evaluation.bm25 import compute_bm25_scores
from shelfrank.evaluation.engine_scores import orient_engine_scores
from shelfrank.evaluation.metrics import SUMMARY_METRICS, compute_metrics
from shelfrank.evaluation.report import write_report
from shelfrank.evaluation.report_sections import FoldLosses
from shelfrank.evaluation.uncertainty import compute_intervals
from shelfrank.inference.model import RelevanceModel
from shelfrank.stacking.terms import extract_terms
from shelfrank.storage.files import read_json, write_json
from shelfrank.storage.records import read_record
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.storage.schemas.encoder import GRAPHS_FILE, GraphMetadata
from shelfrank.storage.schemas.student import SELECTION_FILE, StudentSelectionRecord
from shelfrank.training.checkpoints import read_fold_losses, read_fold_validation_losses
from shelfrank.workflow.context import RunContext, StageResult
from shelfrank.workflow.paths import METRICS_FILE, REPORT_FILE
from shelfrank.workflow.run_rows import build_judged_rows
from shelfrank.workflow.stages.distil import DistilResult
from shelfrank.workflow.stages.oof import OofResult
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.stack import StackResult, summarize_predictions
from shelfrank.workflow.stages.submit import SubmitResult
from shelfrank.workflow.stages.train import TrainResult

METRICS_VERSION, REPORT_VERSION = 2, 2


@dataclass(frozen=True)
class EvaluateResult(StageResult):
    metrics: StepArtifact
    report: StepArtifact


def evaluate_run(
    context: RunContext,
    prepared: PrepareResult,
    trained: TrainResult,
    scored: OofResult,
    stacked: StackResult,
    distilled: DistilResult,
    submitted: SubmitResult,
    stage_seconds: dict[str, float],
) -> EvaluateResult:
    dataset, student = prepared.dataset, distilled.student

    @cache
    def load_rows() -> tuple[pd.DataFrame, dict[str, Baseline | None]]:
        test_predictions = Predictions.load(submitted.predictions.path)
        rows = build_judged_rows(dataset, stacked.load_oof_predictions(), test_predictions)
        return rows, _score_baselines(rows, dataset, scored, context.settings.data.engine_score)

    def write_metrics(path: Path) -> None:
        rows, baselines = load_rows()
        test_rows, metrics = rows[rows["is_test"]], dict.fromkeys(SUMMARY_METRICS)
        if len(test_rows):
            metrics = compute_metrics(test_rows) | {"intervals": compute_intervals(test_rows)}
        metrics |= evaluate_baselines(rows, baselines)
        encoders = stacked.model.path / "encoders"
        metrics["precision"] = {
            name: read_record(encoders / name / GRAPHS_FILE, GraphMetadata).precision
            for name in context.settings.encoders
        }
        metrics["out_of_fold"] = stacked.load_oof_metrics()
        if student:
            pairs = dataset.test.iloc[test_rows.index - len(dataset.train)]
            metrics["student"] = _evaluate_student(context, student, pairs)
        write_json(path, metrics)

    def write_html(path: Path) -> None:
        losses = {
            name: [
                FoldLosses(read_fold_losses(fold.path), read_fold_validation_losses(fold.path))
                for fold in folds
            ]
            for name, folds in trained.folds.items()
        }
        write_report(read_json(metrics.path), *load_rows(), losses, stage_seconds, path)

    inputs = [
        submitted.predictions.key,
        student and student.key,
        scored.untuned_step.key,
        stacked.operating_points,
    ]
    metrics = context.directory.run_step(
        METRICS_FILE, inputs, write_metrics, version=METRICS_VERSION
    )
    report = context.directory.run_step(
        REPORT_FILE, metrics.key, write_html, version=REPORT_VERSION
    )
    return EvaluateResult(metrics, report)


def _score_baselines(
    rows: pd.DataFrame, dataset: PreparedDataset, scored: OofResult, engine_header: str | None
) -> dict[str, Baseline | None]:
    """Return the baselines' scores for `rows`, the result of `build_judged_rows`."""
    baselines: dict[str, Baseline | None] = {}
    if engine_header:
        values = rows[ENGINE_SCORE_COLUMN].to_numpy()
        baselines["engine"] = Baseline(*orient_engine_scores(rows, values, engine_header))
        if np.isnan(values).all():
            logger.warning("data.engine_score: no judged row has a value in '%s'", engine_header)
    bm25_scores = compute_bm25_scores([dataset.train, dataset.test], extract_terms)
    for name, scores in {"bm25": bm25_scores, "untuned": scored.load_untuned_scores()}.items():
        baselines[name] = Baseline(np.concatenate(scores)[rows.index]) if scores else None
    return baselines


def _evaluate_student(
    context: RunContext, student: StepArtifact, pairs: pd.DataFrame
) -> dict[str, Any]:
    test_metrics = None
    if len(pairs):
        model = RelevanceModel.load(student.path, context.settings.device)
        test_metrics = summarize_predictions(model.predict_pairs(pairs), pairs)
    selection = read_record(student.path / SELECTION_FILE, StudentSelectionRecord)
    return msgspec.to_builtins(selection) | {"test": test_metrics}
