"""Logistic regression on fastText embeddings that are trained on titles without their labels."""

import random
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.hardware import count_usable_cores
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.fasttext_library import (
    MODEL_FILE,
    SAMPLING_THRESHOLD,
    compute_bucket_count,
    import_fasttext,
    load_fasttext_model,
    save_fasttext_model,
)
from shelfrank.titles.linear_head import LinearHead
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.task import Task

EMBEDDING_STEP_VERSION = 1
MIN_EPOCHS, MAX_EPOCHS = 5, 100
TARGET_TITLE_COUNT = 1_000_000  # summed over all epochs


@dataclass(frozen=True)
class FastTextEmbedder:
    model: Any

    def embed_titles(self, titles: pd.DataFrame) -> np.ndarray:
        return np.array([self.model.get_sentence_vector(text) for text in segment_titles(titles)])


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    from shelfrank.titles.head_training import fit_head

    setting_keys = ("seed", "fasttext.dimensions", "fasttext.epochs")
    embedding_directory = context.build_shared_step(
        "fasttext",
        EMBEDDING_STEP_VERSION,
        lambda: [context.corpus, context.settings.collect_cache_values(setting_keys)],
        lambda path: _train_embeddings(context, path),
    )
    shutil.copy(embedding_directory / MODEL_FILE, directory)
    return fit_head(FastTextEmbedder(load_fasttext_model(directory)), task, directory)


def load(directory: Path) -> LinearHead:
    return LinearHead.load(FastTextEmbedder(load_fasttext_model(directory)), directory)


def _train_embeddings(context: TrainingContext, directory: Path) -> None:
    settings, corpus = context.settings.fasttext, context.corpus
    corpus_path = directory / "titles.txt"
    shuffled = random.Random(context.settings.seed).sample(corpus, len(corpus))
    corpus_path.write_text("\n".join(shuffled) + "\n", "utf-8")
    default_epochs = min(MAX_EPOCHS, max(MIN_EPOCHS, TARGET_TITLE_COUNT // len(corpus)))
    model = import_fasttext().train_unsupervised(
        str(corpus_path),
        dim=settings.dimensions,
        epoch=settings.epochs or default_epochs,
        minCount=1,
        t=SAMPLING_THRESHOLD,
        bucket=compute_bucket_count(len(corpus) // 5),
        thread=count_usable_cores(),
        verbose=0,
    )
    save_fasttext_model(model, directory)
    corpus_path.unlink()
