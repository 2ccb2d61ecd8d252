"""Stage `train`: each encoder, fine-tuned once per fold."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from shelfrank.config.training import EncoderSettings, StudentSettings
from shelfrank.core.logging import logger
from shelfrank.datasets.pairs import get_locale_mask
from shelfrank.storage.files import hash_directory
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained, write_initial_model
from shelfrank.training.folds import FoldTrainer
from shelfrank.training.trainer import TRAINING_VERSION
from shelfrank.workflow.context import Artifacts, RunContext, StageResult
from shelfrank.workflow.paths import get_fold_step, get_initial_model_step
from shelfrank.workflow.stages.prepare import PrepareResult

INITIAL_MODEL_VERSION = 3


@dataclass(frozen=True)
class TrainResult(StageResult):
    initial_models: Artifacts
    folds: dict[str, list[StepArtifact]]
    encoders: dict[str, EncoderSettings]  # a later selection keeps only one of these


def train_encoders(context: RunContext, prepared: PrepareResult) -> TrainResult:
    settings = context.settings
    context.fold_assignment.check_folds(prepared.dataset.fold_count)
    # Load every checkpoint first, so that an unusable one fails before any training.
    for name, student in settings.distil.students.items():
        context.directory.run_step(
            f"work/distil/checks/{name}",
            get_checkpoint_inputs(student),
            partial(_check_student, student),
        )
    initial_models = {
        name: context.directory.run_step(
            get_initial_model_step(name),
            [get_checkpoint_inputs(encoder), prepared.use_ids, settings.seed],
            partial(write_initial_model, encoder, prepared.use_ids, settings.seed),
            version=INITIAL_MODEL_VERSION,
        )
        for name, encoder in settings.encoders.items()
    }
    folds = {
        name: _train_folds(context, prepared, name, initial_model)
        for name, initial_model in initial_models.items()
    }
    return TrainResult(initial_models, folds, settings.encoders)


def get_checkpoint_inputs(encoder: StudentSettings) -> list[Any]:
    """Return the cache inputs that define a model before training."""
    return [
        encoder.get_cache_values("checkpoint", "layers", "max_length", "frozen_layers"),
        hash_directory(Path(encoder.checkpoint)),
    ]


def _check_student(student: StudentSettings, _: Path) -> None:
    load_pair_tokenizer(student, False)
    load_pretrained(student.checkpoint, 0)


def _train_folds(
    context: RunContext, prepared: PrepareResult, name: str, initial_model: StepArtifact
) -> list[StepArtifact]:
    settings, train = context.settings, prepared.dataset.train
    encoder = settings.encoders[name]
    pairs = train[get_locale_mask(encoder.locales, train)]
    trainer = FoldTrainer(name, initial_model.path, pairs, encoder, settings)

    def write_fold(fold: int, path: Path) -> None:
        copies = [run / get_fold_step(name, fold) for run in context.fold_assignment.gather_from]
        if copy := next(filter(Path.is_file, copies), None):
            trainer.gather(fold, copy, path)
            return
        if copies:
            logger.warning("no gathered run has fold %d of %s; training it", fold, name)
        trainer.train(fold, context.directory.checkpoint_directory, path)

    try:
        return [
            context.directory.run_step(
                get_fold_step(name, fold),
                [initial_model.key, trainer.data_digest, settings.train.get_cache_fields()],
                partial(write_fold, fold),
                version=TRAINING_VERSION,
            )
            for fold in context.fold_assignment.folds or range(prepared.dataset.fold_count)
        ]
    finally:
        trainer.release()
