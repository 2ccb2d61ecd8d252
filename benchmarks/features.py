"""The throughput of the stacker's features, and its language detector against langdetect."""

from argparse import Namespace
from collections.abc import Iterable
from functools import partial

import langdetect
import numpy as np
import pandas as pd

from harness import measure_medians, print_comparison, time_call
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.stacking.features.base import FeatureContext
from shelfrank.stacking.features.registry import FEATURE_GROUPS
from shelfrank.stacking.pair_text import PairText
from shelfrank.stacking.text_model import TextModel
from shelfrank.text.language import UNKNOWN_LANGUAGE, detect_languages
from workloads import load_dataset

BASELINE_ROW_COUNT = 300
LOCALE_LANGUAGES = {"us": "en", "es": "es", "jp": "ja", "": "en"}


def detect_baseline_languages(texts: Iterable[str]) -> list[str]:
    """Call langdetect once per text."""
    languages = []
    for text in texts:
        try:
            languages.append(langdetect.detect(text))
        except langdetect.LangDetectException:
            languages.append(UNKNOWN_LANGUAGE)
    return languages


def compute_all_features(
    pairs: pd.DataFrame, encoder_probabilities: dict[str, np.ndarray], text_model: TextModel
) -> object:
    text = PairText(pairs, text_model)
    context = FeatureContext(text, encoder_probabilities, get_group_ids(pairs))
    return context.compute_features(*FEATURE_GROUPS)


def measure_throughput(name: str, pairs: pd.DataFrame, round_count: int) -> None:
    encoder_probabilities = {"encoder": np.random.default_rng(0).dirichlet([1] * 4, len(pairs))}
    text_model = TextModel.fit(pairs["product_title"], "py3langid")
    texts = pairs[["query", "product_title"]].head(BASELINE_ROW_COUNT).to_numpy().ravel()
    feature_seconds, baseline_seconds = measure_medians(
        round_count,
        partial(time_call, compute_all_features, pairs, encoder_probabilities, text_model),
        partial(time_call, detect_baseline_languages, texts),
    )
    rates = len(pairs) / feature_seconds, BASELINE_ROW_COUNT / baseline_seconds
    print_comparison(f"stacker features, {name}", *rates, "pairs/s", "baseline: langdetect per row")


def measure_language_agreement(name: str, pairs: pd.DataFrame) -> None:
    """There are no language labels; most texts are in their locale's language."""
    for column in ("query", "product_title"):
        rows = pairs.drop_duplicates(column)
        texts, expected = rows[column].tolist(), rows["locale"].map(LOCALE_LANGUAGES)
        fractions = (
            np.mean(expected == detect_languages(texts)),
            np.mean(expected == detect_baseline_languages(texts)),
        )
        print_comparison(
            f"language, {name} {column}", *fractions, "fraction in the locale's language"
        )


def measure_features(options: Namespace) -> None:
    langdetect.DetectorFactory.seed = 0
    for name in options.datasets:
        dataset = load_dataset(options.data_directory, name)
        measure_throughput(name, dataset.train, options.round_count)
        measure_language_agreement(name, dataset.test)
