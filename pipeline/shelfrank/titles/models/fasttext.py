"""fastText's supervised classifier, with its own hyperparameter search."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import TrainingError
from shelfrank.core.hardware import count_usable_cores
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.titles import FASTTEXT_FILE, FastTextRecord
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.fasttext_library import (
    compute_bucket_count,
    import_fasttext,
    load_fasttext_model,
    save_fasttext_model,
)
from shelfrank.titles.metrics import compute_selection_scores
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.task import Task

LABEL_PREFIX = "__label__"  # no word has this prefix, because normalization removes underscores
ROWS_PER_AUTOTUNE_SECOND, MIN_AUTOTUNE_SECONDS, MAX_AUTOTUNE_SECONDS = 500, 3, 300
FIXED_LEARNING_RATE, FIXED_EXAMPLE_COUNT = 1.0, 400_000
MIN_EPOCHS, MAX_EPOCHS = 5, 100
REPORTED_HYPERPARAMETERS = ("epoch", "lr", "dim", "wordNgrams", "maxn")


@dataclass(frozen=True)
class FastTextClassifier:
    model: Any
    class_count: int

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        scores = np.zeros((len(titles), self.class_count))
        indices = {label: int(label.removeprefix(LABEL_PREFIX)) for label in self.model.labels}
        predictions = self.model.predict(segment_titles(titles), k=-1)
        for row, labels, values in zip(scores, *predictions, strict=True):
            row[[indices[label] for label in labels]] = values
        return scores / scores.sum(axis=1, keepdims=True)  # fastText adds 1e-5 to each


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    """Keep the better of a fixed configuration and the search's result.

    The search starts from an almost untrained model, and on a busy machine it may not get further.
    """
    row_count, tuning_titles = len(task.train), task.tuning_titles
    default_seconds = max(MIN_AUTOTUNE_SECONDS, row_count // ROWS_PER_AUTOTUNE_SECOND)
    seconds = context.settings.fasttext.autotune_seconds
    with tempfile.TemporaryDirectory(dir=directory) as scratch_directory:
        train_model = partial(
            import_fasttext().train_supervised,
            _write_examples(task.train, Path(scratch_directory, "train.txt")),
            bucket=compute_bucket_count(row_count),
            thread=count_usable_cores(),
            seed=seed,
            verbose=0,
        )
        epoch_count = min(max(FIXED_EXAMPLE_COUNT // row_count, MIN_EPOCHS), MAX_EPOCHS)
        search_options = {
            "autotuneValidationFile": _write_examples(
                tuning_titles, Path(scratch_directory, "tuning.txt")
            ),
            "autotuneDuration": seconds or min(MAX_AUTOTUNE_SECONDS, default_seconds),
            "autotuneMetric": f"f1:{LABEL_PREFIX}{task.positive_index}" if task.is_binary else "f1",
        }
        models, errors = [], []
        for options in ({"epoch": epoch_count, "lr": FIXED_LEARNING_RATE}, search_options):
            try:
                models.append(train_model(**options))
            except RuntimeError as error:  # it diverged, or the search finished no trial
                errors.append(str(error))
    if not models:
        raise TrainingError(f"fastText: {' '.join(errors)}; raise fasttext.autotune_seconds")
    model = max(
        models,
        key=lambda candidate: compute_selection_scores(
            tuning_titles["label"].to_numpy(),
            FastTextClassifier(candidate, len(task.classes)).predict_probabilities(tuning_titles),
            task.positive_index,
        ),
    )
    save_fasttext_model(model, directory)
    write_record(directory / FASTTEXT_FILE, FastTextRecord(len(task.classes)))
    return {name: getattr(model, name) for name in REPORTED_HYPERPARAMETERS}


def load(directory: Path) -> FastTextClassifier:
    record = read_record(directory / FASTTEXT_FILE, FastTextRecord)
    return FastTextClassifier(load_fasttext_model(directory), record.class_count)


def _write_examples(titles: pd.DataFrame, path: Path) -> str:
    examples = zip(titles["label"], segment_titles(titles), strict=True)
    path.write_text("".join(f"{LABEL_PREFIX}{label} {text}\n" for label, text in examples), "utf-8")
    return str(path)
