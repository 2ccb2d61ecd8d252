"""Logistic regression on a bag of words, bigrams and trigrams."""

from pathlib import Path
from typing import Any

from shelfrank.storage.schemas.titles import ViewRecord
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.ngrams.classifier import NgramClassifier
from shelfrank.titles.ngrams.search import search_hyperparameter
from shelfrank.titles.task import Task

NGRAM_SIZES = (1, 2, 3)
INVERSE_PENALTIES = (1.0, 5.0, 25.0, 125.0, 625.0)
DEFAULT_INVERSE_PENALTY = 25.0
HARD_NEGATIVE_COUNT = 40

load = NgramClassifier.load


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    from shelfrank.titles.ngrams.ensemble import EnsembleBuilder

    def evaluate_ngram_size(max_ngram_size: int) -> tuple[float, EnsembleBuilder]:
        view = ViewRecord("words", "word", NGRAM_SIZES[:max_ngram_size], 1.0)
        builder = EnsembleBuilder([view], task.train, task, seed, HARD_NEGATIVE_COUNT)
        score, _ = builder.evaluate_layer(builder.fit_linear("logistic", DEFAULT_INVERSE_PENALTY))
        return score, builder

    max_ngram_size, _, builder = search_hyperparameter(NGRAM_SIZES, evaluate_ngram_size)
    inverse_penalty, _, layer = search_hyperparameter(
        INVERSE_PENALTIES,
        lambda value: builder.evaluate_layer(builder.fit_linear("logistic", value)),
    )
    builder.add_layer("linear", layer, initial_weight=1)
    builder.save_classifier(builder.fit_weights(), directory)  # one weight: a temperature
    return {"longest_ngram": max_ngram_size, "C": inverse_penalty}
