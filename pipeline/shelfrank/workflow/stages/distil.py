"""Stage `distil`: small encoders learn the ensemble's probabilities, and the best one is saved."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.datasets.pairs import CONTENT_COLUMNS, get_group_ids, hash_columns
from shelfrank.datasets.queries import normalize_queries
from shelfrank.datasets.splits import select_holdout_rows
from shelfrank.datasets.targets import get_targets
from shelfrank.datasets.user_features import FEATURE_PREFIX
from shelfrank.inference.engine import InferenceEngine
from shelfrank.inference.model import RelevanceModel
from shelfrank.inference.saving import save_model
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.stacking.model import Stacker
from shelfrank.storage.migrations import FORMAT_VERSIONS
from shelfrank.storage.records import write_record
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.storage.schemas.student import SELECTION_FILE, StudentSelectionRecord
from shelfrank.training.trainer import TRAINING_VERSION
from shelfrank.workflow.context import Artifacts, RunContext, StageResult, get_artifact_keys
from shelfrank.workflow.distillation import fit_student_stacker, mix_soft_targets, train_student
from shelfrank.workflow.paths import STUDENT_DIRECTORY
from shelfrank.workflow.stages.export import EXPORT_VERSION, get_export_inputs
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.stack import STACKER_VERSION, StackResult, summarize_predictions
from shelfrank.workflow.stages.train import get_checkpoint_inputs

TARGETS_VERSION = 2


@dataclass(frozen=True)
class DistilResult(StageResult):
    student: StepArtifact | None = None  # the selected student's model directory
    intermediates: list[StepArtifact | Artifacts] | None = None


@dataclass(frozen=True)
class StudentSplit:
    """The students' data. The ensemble has trained on the validation rows; no student does."""

    is_validation: np.ndarray  # over the ensemble's training rows
    judged: pd.DataFrame
    unjudged: pd.DataFrame
    validation: pd.DataFrame


def distil_students(
    context: RunContext, prepared: PrepareResult, stacked: StackResult
) -> DistilResult:
    settings, distil, directory = context.settings, context.settings.distil, context.directory
    if not distil.students:
        directory.discard(STUDENT_DIRECTORY)
        return DistilResult()
    split = split_student_data(prepared.dataset.train, prepared.unjudged, settings)
    feature_columns = [name for name in split.unjudged if name.startswith(FEATURE_PREFIX)]
    teacher = directory.run_step(
        "work/distil/teacher.npy",
        [
            stacked.ensemble_key,
            distil.get_cache_values("withheld_share"),
            hash_columns(split.unjudged, (*CONTENT_COLUMNS, "query_key", *feature_columns)),
        ],
        lambda path: np.save(path, compute_teacher_probabilities(settings, split, stacked)),
        version=TARGETS_VERSION,
    )

    def write_student(name: str, graphs: Path) -> None:
        judged_targets = get_targets(split.judged)
        targets = mix_soft_targets(np.load(teacher.path), judged_targets, distil.label_weight)
        pairs = pd.concat([split.judged, split.unjudged], join="inner")
        student, checkpoints = distil.students[name], directory.checkpoint_directory
        train_student(pairs, targets, student, prepared.use_ids, settings, checkpoints, graphs)

    shared_inputs = [
        distil.train.get_cache_fields(),
        distil.get_cache_values("label_weight"),
        get_export_inputs(settings),
        EXPORT_VERSION,
    ]
    students = {
        name: directory.run_step(
            f"work/distil/students/{name}",
            [teacher.key, get_checkpoint_inputs(student), shared_inputs],
            partial(write_student, name),
            version=TRAINING_VERSION,
        )
        for name, student in distil.students.items()
    }
    stacking = distil.stack and settings.stack.get_cache_fields(len(split.judged))
    stackers = {
        name: directory.run_step(
            f"work/distil/stackers/{name}",
            [student.key, stacking, settings.data.gains, FORMAT_VERSIONS["relevance"]],
            partial(_write_student_stacker, student.path, split.judged, settings),
            version=STACKER_VERSION,
        )
        for name, student in students.items()
    }
    selected = directory.run_step(
        STUDENT_DIRECTORY,
        [stacked.model.key, get_artifact_keys(stackers)],
        partial(_save_best_student, settings, split, stacked, students, stackers),
        version=FORMAT_VERSIONS["relevance"],
    )
    return DistilResult(selected, [teacher, students, stackers])


def split_student_data(
    train: pd.DataFrame, unjudged: pd.DataFrame, settings: Settings
) -> StudentSplit:
    fraction = settings.distil.withheld_share
    is_validation = select_holdout_rows(train["query"], fraction, settings.seed, "withheld")
    validation_queries = normalize_queries(train["query"][is_validation]).unique()
    return StudentSplit(
        is_validation,
        judged=train[~is_validation].reset_index(drop=True),
        unjudged=unjudged[
            ~normalize_queries(unjudged["query"]).isin(validation_queries).to_numpy()
        ],
        validation=train[is_validation].reset_index(drop=True),
    )


def compute_teacher_probabilities(
    settings: Settings, split: StudentSplit, stacked: StackResult
) -> np.ndarray:
    """Return out-of-fold probabilities for `split.judged`, then predictions for `.unjudged`."""
    probabilities = [stacked.load_oof_predictions().probabilities[~split.is_validation]]
    if len(split.unjudged):
        teacher = RelevanceModel.load(stacked.model.path, settings.device)
        probabilities.append(teacher.predict_pairs(split.unjudged).probabilities)
    return np.vstack(probabilities)


def _write_student_stacker(
    graphs: Path, judged: pd.DataFrame, settings: Settings, directory: Path
) -> None:
    fit_student_stacker(graphs, judged, settings).save(directory)


def _save_best_student(
    settings: Settings,
    split: StudentSplit,
    stacked: StackResult,
    students: Artifacts,
    stackers: Artifacts,
    directory: Path,
) -> None:
    validation, metrics = split.validation, dict[str, dict[str, Any]]()
    teacher_agreements = {}  # for a validation set without a real label, whose metrics are None
    for name, student in students.items():
        encoder = OnnxEncoder(student.path, settings.device)
        engine = InferenceEngine([encoder], Stacker.load(stackers[name].path))
        predictions = engine.predict(validation, get_group_ids(validation))
        metrics[name] = summarize_predictions(predictions, validation)
        teacher_agreements[name] = np.mean(predictions.predicted == validation["label"])
    best = max(metrics, key=lambda name: (metrics[name]["micro_f1"] or 0, teacher_agreements[name]))
    ensemble_predictions = stacked.load_oof_predictions().take(split.is_validation)
    metrics = {"the ensemble": summarize_predictions(ensemble_predictions, validation)} | metrics
    write_record(directory / SELECTION_FILE, StudentSelectionRecord(best, metrics))
    stacker = Stacker.load(stackers[best].path)
    schema = stacked.input_schema
    if stacker.residual_model is None:  # only the residual model reads the user's features
        schema = schema._replace(features={})
    save_model(directory, [students[best].path], stacker, schema)
