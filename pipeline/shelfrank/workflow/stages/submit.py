"""Stage `submit`: the test rows' predictions and the competition's submission files."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shelfrank.core.hardware import count_usable_cores
from shelfrank.datasets.pairs import get_group_ids, hash_columns
from shelfrank.datasets.predictions import Predictions
from shelfrank.evaluation.submissions import write_submissions
from shelfrank.stacking.external import list_external_columns
from shelfrank.stacking.model import UNTUNED_ENCODER, Stacker
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.tables.writing import write_table
from shelfrank.workflow.context import RunContext, StageResult, get_artifact_keys
from shelfrank.workflow.paths import PREDICTIONS_FILE, SUBMISSION_DIRECTORY, TEST_PREDICTIONS_STEP
from shelfrank.workflow.stages.oof import OofResult, load_probabilities
from shelfrank.workflow.stages.prepare import PrepareResult
from shelfrank.workflow.stages.stack import StackResult

PREDICTIONS_VERSION, TABLE_VERSION, SUBMISSION_VERSION = 1, 1, 1


@dataclass(frozen=True)
class SubmitResult(StageResult):
    predictions: StepArtifact  # a saved `Predictions` with one row per test pair
    files: list[StepArtifact] = field(default_factory=list)


def predict_test_rows(
    context: RunContext, prepared: PrepareResult, scored: OofResult, stacked: StackResult
) -> SubmitResult:
    dataset, directory = prepared.dataset, context.directory

    external_digests = [
        hash_columns(dataset.test, tuple(list_external_columns(name)))
        for name in context.settings.stack.get_external_paths()
    ]

    def write_predictions(path: Path) -> None:
        probabilities = load_probabilities(scored.test_probabilities)
        if untuned := scored.untuned_test_probabilities:
            probabilities[UNTUNED_ENCODER] = np.load(untuned.path)
        Stacker.load(stacked.stacker.path).predict(
            dataset.test,
            probabilities,
            get_group_ids(dataset.test),
            process_count=count_usable_cores(),
        ).save(path)

    artifact = directory.run_step(
        TEST_PREDICTIONS_STEP,
        [
            prepared.artifact.key,
            get_artifact_keys(scored.test_probabilities),
            stacked.stacker.key,
            external_digests,
        ],
        write_predictions,
        version=PREDICTIONS_VERSION,
    )
    if dataset.test.empty:
        directory.discard(PREDICTIONS_FILE, SUBMISSION_DIRECTORY)
        return SubmitResult(artifact)
    predictions = Predictions.load(artifact.path)
    table = directory.run_step(
        PREDICTIONS_FILE,
        artifact.key,
        lambda path: write_table(predictions.append_columns(dataset.test_input), path),
        version=TABLE_VERSION,
    )
    submission = directory.run_step(
        SUBMISSION_DIRECTORY,
        artifact.key,
        lambda path: write_submissions(predictions.to_evaluation_frame(dataset.test), path),
        version=SUBMISSION_VERSION,
    )
    return SubmitResult(artifact, [table, submission])
