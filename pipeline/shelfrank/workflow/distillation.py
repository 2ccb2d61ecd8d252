"""Distillation: training one small encoder on the stacked ensemble's probabilities."""

from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings, StudentSettings
from shelfrank.export.exporter import export_encoder
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.stacking.decision import DecisionPolicy
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.model import Stacker
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet
from shelfrank.training.unrelated import append_unrelated_pairs, sample_unrelated_pairs


def mix_soft_targets(
    teacher_probabilities: np.ndarray, judged_targets: np.ndarray, label_weight: float
) -> np.ndarray:
    """Interpolate the first rows toward `judged_targets` [rows, classes] by `label_weight`."""
    targets, labeled = teacher_probabilities.copy(), slice(len(judged_targets))
    targets[labeled] += label_weight * (judged_targets - targets[labeled])
    return targets


def train_student(
    pairs: pd.DataFrame,
    targets: np.ndarray,
    student: StudentSettings,
    use_ids: bool,
    settings: Settings,
    checkpoint_directory: Path | None,
    output_directory: Path,
) -> None:
    """Train a student on `targets` [pairs, classes], and export it to `output_directory`."""
    pair_tokenizer = load_pair_tokenizer(student, use_ids)
    adapter = load_pretrained(student.checkpoint, settings.seed, layers=student.layers)
    unrelated_count = round(settings.distil.train.unrelated_share * len(pairs))
    unrelated = sample_unrelated_pairs(pairs, unrelated_count, settings.seed)
    training_pairs, targets = append_unrelated_pairs(pairs, targets, unrelated)
    training_set = TrainingSet.from_pairs(
        training_pairs, pair_tokenizer, targets, gains=np.array(settings.data.gains)
    )
    trainer = Trainer(
        adapter,
        training_set,
        settings.distil.train,
        student.frozen_layers,
        settings.device,
        use_cache=settings.distil.train.epochs > 1,
        cache_directory=output_directory,
    )
    checkpoint = TrainingCheckpoint(checkpoint_directory, settings.save_every)
    trainer.fit(np.arange(len(training_set)), settings.seed, output_directory.name, checkpoint)
    trainer.release()
    export_encoder(
        adapter,
        pair_tokenizer,
        [None],
        lambda rows: pair_tokenizer.tokenize_pairs(pairs.iloc[rows]),
        EncoderSettings(checkpoint=student.checkpoint),
        settings.export,
        settings.device,
        output_directory,
    )


def fit_student_stacker(
    student_directory: Path, train_pairs: pd.DataFrame, settings: Settings
) -> Stacker:
    """Fit a stacker on the student's in-sample predictions, because a student has no folds."""
    if not settings.distil.stack:
        return Stacker(DecisionPolicy(gains=settings.data.gains))
    probabilities = OnnxEncoder(student_directory, settings.device).predict(train_pairs)
    predictions = {student_directory.name: probabilities}
    return fit_stacker(
        train_pairs, predictions, settings.stack, settings.seed, settings.data.gains
    )[0]
