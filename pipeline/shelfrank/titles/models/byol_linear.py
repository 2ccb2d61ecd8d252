"""Logistic regression on the frozen BYOL-pretrained Text CNN."""

from pathlib import Path
from typing import Any

from shelfrank.titles.cnn.embedder import CnnEmbedder
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.models import cnn
from shelfrank.titles.task import Task

load = cnn.load


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    from shelfrank.titles.cnn.graph import export_cnn
    from shelfrank.titles.cnn.network import TextCNN
    from shelfrank.titles.head_training import fit_head

    encoder_directory = context.resolve_encoder_directory()
    encoder, tokenizer = TextCNN.load(encoder_directory), WordPieceTokenizer.load(encoder_directory)
    export_cnn(encoder, tokenizer, task.train, context.settings.export, directory)
    return fit_head(CnnEmbedder.load(directory), task, directory)
