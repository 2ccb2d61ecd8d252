"""A title's sparse features: the concatenated TF-IDF vectors of several views of its text."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.core.errors import ModelFileError
from shelfrank.storage.records import read_record, write_record
from shelfrank.storage.schemas.titles import VIEWS_FILE, ViewRecord
from shelfrank.titles.arrays import read_arrays
from shelfrank.titles.ngrams.tfidf import NgramVocabulary
from shelfrank.titles.normalization import segment_titles

# With more titles, the n-grams of a single title use memory without improving accuracy.
MAX_TITLES_FOR_SINGLETONS = 50_000
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_NUMBER_OR_LETTERS = re.compile(r"\d+(?:[.,]\d+)*|[^\s\d+/-]+|\+")
_SHAPE_SYMBOLS = (
    (re.compile(r"[^\W\dA-Z]+"), "a"),
    (re.compile("[A-Z]+"), "A"),
    (re.compile(r"\d"), "0"),
)
type TextTransform = Callable[[pd.DataFrame], list[str]]


def _compute_word_shapes(titles: pd.DataFrame) -> list[str]:
    text = "\n".join(titles["title"].tolist())
    for pattern, symbol in _SHAPE_SYMBOLS:
        text = pattern.sub(symbol, text)
    return text.split("\n")


def _build_token_transform(extract_tokens: Callable[[str], list[str]]) -> TextTransform:
    return lambda titles: [" ".join(extract_tokens(text)) for text in segment_titles(titles)]


# By view name. The names are stored in `views.json`, and are the stems of the `.npz` files.
TEXT_TRANSFORMS: dict[str, TextTransform] = {
    "normalised": lambda titles: titles["normalized"].tolist(),
    "words": segment_titles,
    "parts": _build_token_transform(_NUMBER_OR_LETTERS.findall),  # "64gb" equals "64 gb"
    "numbers": _build_token_transform(_NUMBER.findall),
    "start": _build_token_transform(lambda text: text.split()[:2]),  # the head noun in Spanish
    "end": _build_token_transform(lambda text: text.split()[-2:]),  # the head noun in English
    "written": lambda titles: titles["title"].tolist(),
    "shape": _compute_word_shapes,  # "Aa 00a!!": a seller's style, such as capitals and prices
}


@dataclass(frozen=True)
class NgramVectorizer:
    views: Sequence[ViewRecord]
    vocabularies: list[NgramVocabulary]

    @classmethod
    def fit_transform(
        cls, views: Sequence[ViewRecord], titles: pd.DataFrame
    ) -> tuple[Self, sparse.csr_array]:
        min_frequency = 1 if len(titles) <= MAX_TITLES_FOR_SINGLETONS else 2
        results = [
            NgramVocabulary.fit_transform(
                TEXT_TRANSFORMS[view.name](titles), view.unit, view.ngram_sizes, min_frequency
            )
            for view in views
        ]
        vectorizer = cls(views, [vocabulary for vocabulary, _ in results])
        return vectorizer, vectorizer._concatenate_blocks([block for _, block in results])

    def transform(self, titles: pd.DataFrame) -> sparse.csr_array:
        return self._concatenate_blocks(
            [
                vocabulary.transform(TEXT_TRANSFORMS[view.name](titles))
                for view, vocabulary in zip(self.views, self.vocabularies, strict=True)
            ]
        )

    def build_column_mask(self, view_name: str) -> np.ndarray:
        """Return [features], true for the columns of the view `view_name`."""
        sizes = [len(vocabulary.hashes) for vocabulary in self.vocabularies]
        return np.repeat([view.name == view_name for view in self.views], sizes)

    def _concatenate_blocks(self, blocks: list[sparse.csr_array]) -> sparse.csr_array:
        for view, block in zip(self.views, blocks, strict=True):
            block.data *= view.weight
        return sparse.hstack(blocks, format="csr")

    def save(self, directory: Path) -> None:
        write_record(directory / VIEWS_FILE, [*self.views])
        for view, vocabulary in zip(self.views, self.vocabularies, strict=True):
            np.savez(directory / f"{view.name}.npz", hashes=vocabulary.hashes, idf=vocabulary.idf)

    @classmethod
    def load(cls, directory: Path) -> Self:
        views, vocabularies = read_record(directory / VIEWS_FILE, list[ViewRecord]), []
        for view in views:
            if view.name not in TEXT_TRANSFORMS:
                raise ModelFileError(f"{directory / VIEWS_FILE}: unknown view '{view.name}'")
            hashes, idf = read_arrays(directory / f"{view.name}.npz", "hashes", "idf")
            vocabularies.append(NgramVocabulary(view.unit, view.ngram_sizes, hashes, idf))
        return cls(views, vocabularies)
