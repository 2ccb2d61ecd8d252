"""The Text CNN, trained from random weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from shelfrank.titles.cnn.embedder import CnnEmbedder
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.linear_head import LinearHead, save_head
from shelfrank.titles.task import Task

if TYPE_CHECKING:
    from shelfrank.titles.cnn.network import TextCNN

TOKENIZER_STEP_VERSION = 1


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    import torch

    from shelfrank.titles.cnn.network import TextCNN

    settings = context.settings.cnn
    tokenizer_directory = context.build_shared_step(
        "word-pieces",
        TOKENIZER_STEP_VERSION,
        lambda: [context.corpus, settings.get_cache_values("vocabulary")],
        lambda path: WordPieceTokenizer.fit(context.corpus, settings.vocabulary).save(path),
    )
    tokenizer = WordPieceTokenizer.load(tokenizer_directory)
    torch.manual_seed(seed)
    encoder = TextCNN.from_settings(tokenizer.vocabulary_size, settings)
    return train_classifier(encoder, tokenizer, task, context, seed, directory)


def load(directory: Path) -> LinearHead:
    return LinearHead.load(CnnEmbedder.load(directory), directory)


def train_classifier(
    encoder: TextCNN,
    tokenizer: WordPieceTokenizer,
    task: Task,
    context: TrainingContext,
    seed: int,
    directory: Path,
) -> dict[str, Any]:
    """Train all weights of `encoder` together with a new linear head, and export both."""
    import torch

    from shelfrank.titles.cnn.classifier import HEAD_LEARNING_RATE, CnnClassifier
    from shelfrank.titles.cnn.graph import export_cnn
    from shelfrank.titles.cnn.whitening import whiten_projection
    from shelfrank.titles.fine_tuning import FineTuning
    from shelfrank.training.devices import create_accelerator

    settings = context.settings
    accelerator = create_accelerator(settings.device, settings.mixed_precision)
    fine_tuning = FineTuning(task, context, settings.cnn, HEAD_LEARNING_RATE)
    torch.manual_seed(seed)
    sequences = tokenizer.encode_titles(fine_tuning.titles)
    encoder.to(accelerator.device)
    whiten_projection(encoder, tokenizer.encode_titles(task.unsupervised_titles))
    labels = fine_tuning.labels[: len(task.train)]
    network = CnnClassifier(encoder, sequences, labels, len(task.classes), settings.cnn)
    network.to(accelerator.device)
    training_task = network.build_training_task(accelerator)
    hyperparameters = fine_tuning.search_hyperparameters(training_task, network, accelerator, seed)
    export_cnn(encoder, tokenizer, task.train, settings.export, directory)
    weight, bias = (np.asarray(tensor.detach().cpu()) for tensor in network.head.parameters())
    save_head(weight.T, bias, directory)
    return hyperparameters
