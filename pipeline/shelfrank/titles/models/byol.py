"""The BYOL-pretrained Text CNN, fine-tuned."""

from pathlib import Path
from typing import Any

from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.models import cnn
from shelfrank.titles.task import Task

load = cnn.load


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    from shelfrank.titles.cnn.network import TextCNN

    encoder_directory = context.resolve_encoder_directory()
    encoder, tokenizer = TextCNN.load(encoder_directory), WordPieceTokenizer.load(encoder_directory)
    return cnn.train_classifier(encoder, tokenizer, task, context, seed, directory)
