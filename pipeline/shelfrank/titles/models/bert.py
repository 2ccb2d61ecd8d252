"""A fine-tuned pretrained transformer, with the cross-encoders' trainer, export and runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.task import Task

ENCODER_DIRECTORY = "bert"


class Transformer:
    def __init__(self, directory: Path) -> None:
        self.encoder = OnnxEncoder(directory / ENCODER_DIRECTORY)

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        tokens = self.encoder.pair_tokenizer.tokenize_texts(titles["title"].tolist())
        return self.encoder.submit_tokens(tokens).wait()


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    """Fine-tune and export the model to `directory`, and return the selected hyperparameters."""
    from shelfrank.export.exporter import export_encoder
    from shelfrank.titles.fine_tuning import FineTuning
    from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
    from shelfrank.training.trainer import Trainer
    from shelfrank.training.training_set import TrainingSet

    settings = context.settings
    tuning = FineTuning(task, context, settings.bert)
    encoder = settings.bert.to_encoder_settings()
    pair_tokenizer = load_pair_tokenizer(encoder, use_ids=False)
    adapter = load_pretrained(encoder.checkpoint, seed, task.classes)
    adapter.classifier.weight.data.normal_(std=adapter.config.initializer_range)
    # The titles are not normalized, because the model was pretrained on unnormalized text.
    texts = tuning.titles["title"].tolist()
    trainer = Trainer(
        adapter,
        TrainingSet.from_texts(texts, pair_tokenizer, tuning.labels.numpy()),
        tuning.train_settings,
        encoder.frozen_layers,
        settings.device,
        cache_directory=directory,
    )
    hyperparameters = tuning.search_hyperparameters(
        trainer.create_task(), trainer.compute_logits, trainer.accelerator, seed
    )
    trainer.network.update_word_embeddings()
    trainer.release()

    (directory / ENCODER_DIRECTORY).mkdir()
    export_encoder(
        adapter,
        pair_tokenizer,
        [None],
        lambda rows: pair_tokenizer.tokenize_texts(texts[: len(task.train)][rows]),
        encoder,
        settings.export,
        settings.device,
        directory / ENCODER_DIRECTORY,
        is_single_text=True,
    )
    return hyperparameters


def load(directory: Path) -> Transformer:
    return Transformer(directory)
