"""Training the cross-validation folds of one encoder."""

import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank.config.settings import Settings
from shelfrank.config.training import EncoderSettings
from shelfrank.core.errors import ModelFileError
from shelfrank.datasets.pairs import CONTENT_COLUMNS, hash_columns
from shelfrank.datasets.targets import TARGET_COLUMNS, get_targets
from shelfrank.storage.files import hash_values, read_json
from shelfrank.storage.schemas.encoder import TOKENIZER_FILE
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import (
    hash_pretrained_model,
    load_initial_model,
    read_fold_origin,
    save_fold,
)
from shelfrank.training.trainer import TRAINING_VERSION, Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet
from shelfrank.training.unrelated import append_unrelated_pairs, sample_unrelated_pairs


class FoldTrainer:
    """Tokenizes and runs the frozen layers once for all folds.

    Nothing is loaded until a fold is trained, because on a rerun all folds may be cached.
    """

    def __init__(
        self,
        name: str,
        initial_model_directory: Path,
        pairs: pd.DataFrame,
        encoder: EncoderSettings,
        settings: Settings,
    ) -> None:
        self.name, self.initial_model_directory, self.pairs = name, initial_model_directory, pairs
        self.encoder, self.settings = encoder, settings
        self._trainer: Trainer | None = None

    @cached_property
    def data_digest(self) -> str:
        target_columns = [name for name in TARGET_COLUMNS if name in self.pairs]
        digest = hash_columns(self.pairs, (*CONTENT_COLUMNS, "label", "fold", *target_columns))
        if self.settings.train.listwise_weight:
            return hash_values(
                digest, hash_columns(self.pairs, ("query_key",)), self.settings.data.gains
            )
        return digest

    def gather(self, fold: int, source_path: Path, output_path: Path) -> None:
        """Copy a fold from another run. Raise ModelFileError if its inputs were different."""
        if read_fold_origin(source_path) != self._compute_origin(fold):
            raise ModelFileError(
                f"{source_path}: was not trained with this data, settings, pretrained weights and "
                "training version; compare the config.yaml files of the two runs"
            )
        shutil.copyfile(source_path, output_path)

    def train(self, fold: int, checkpoint_directory: Path | None, output_path: Path) -> None:
        """Train on the rows outside `fold`, and write the trained weights to `output_path`."""
        trainer = self._trainer = self._trainer or self._create_trainer()
        losses = trainer.fit(
            np.flatnonzero(np.r_[self.pairs["fold"], self._unrelated_pairs["fold"]] != fold),
            self.settings.seed * 1000 + fold,
            f"{self.name} fold {fold}",
            TrainingCheckpoint(checkpoint_directory, self.settings.save_every),
            validation_rows=np.flatnonzero(self.pairs["fold"] == fold),
        )
        weights = trainer.network.get_trained_weights()
        save_fold(
            weights, losses, self._compute_origin(fold), output_path, trainer.validation_losses
        )

    def release(self) -> None:
        """Free the GPU memory, for the next encoder and for onnxruntime."""
        trainer, self._trainer = self._trainer, None
        if trainer is not None:
            trainer.release()

    @cached_property
    def _initial_model_digest(self) -> str:
        tokenizer_options = read_json(self.initial_model_directory / TOKENIZER_FILE)
        return hash_values(hash_pretrained_model(self.initial_model_directory), tokenizer_options)

    def _compute_origin(self, fold: int) -> str:
        return hash_values(
            TRAINING_VERSION,
            self._initial_model_digest,
            self.data_digest,
            self.settings.train.get_cache_fields(),
            self.encoder.get_cache_values("frozen_layers"),
            self.settings.seed,
            fold,
        )

    @cached_property
    def _unrelated_pairs(self) -> pd.DataFrame:
        count = round(self.settings.train.unrelated_share * len(self.pairs))
        return sample_unrelated_pairs(self.pairs, count, self.settings.seed)

    def _build_training_set(self) -> TrainingSet:
        """Return the judged pairs, followed by the unrelated pairs."""
        pairs = self.pairs
        targets = get_targets(pairs) if TARGET_COLUMNS[0] in pairs else pairs["label"].to_numpy()
        pairs, targets = append_unrelated_pairs(pairs, targets, self._unrelated_pairs)
        return TrainingSet.from_pairs(
            pairs,
            PairTokenizer.load(self.initial_model_directory),
            targets,
            gains=np.array(self.settings.data.gains),
        )

    def _create_trainer(self) -> Trainer:
        return Trainer(
            load_initial_model(self.initial_model_directory),
            self._build_training_set(),
            self.settings.train,
            self.encoder.frozen_layers,
            self.settings.device,
            cache_directory=self.initial_model_directory.parent,
        )
