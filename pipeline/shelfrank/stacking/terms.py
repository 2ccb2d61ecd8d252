"""Splitting normalized text into terms, and the term sets of many texts as integer arrays."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import pyarrow
import pyarrow.compute

from shelfrank.text.cleaning import KANJI, UNSPACED_SCRIPTS

_WORD = re.compile(rf"\d+(?:[.,]\d+)*|[^\W\d_{UNSPACED_SCRIPTS}]+")
_CHARACTER_BIGRAM = re.compile(rf"(?=([{UNSPACED_SCRIPTS}]{{2}}))")
_KANJI_CHARACTER = re.compile(f"[{KANJI}]")


def extract_terms(text: str) -> list[str]:
    """Return the words and numbers of normalized `text`, with repetitions.

    Japanese has no spaces, so its terms are single kanji and character bigrams.
    """
    if text.isascii():
        return [text] if text.isalpha() else _WORD.findall(text)
    return _WORD.findall(text) + _CHARACTER_BIGRAM.findall(text) + _KANJI_CHARACTER.findall(text)


def expand_segments(sizes: np.ndarray, selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Enumerate the elements of the `selected` segments of a flat array.

    Args:
        sizes: The length of each consecutive segment.
        selected: Segment indices, which may repeat.

    Returns:
        For each element, its segment's position in `selected` and its index in the flat array.
    """
    selected_sizes = sizes[selected]
    positions = np.repeat(np.arange(len(selected)), selected_sizes)
    shifts = sizes.cumsum()[selected] - selected_sizes.cumsum()
    return positions, np.arange(len(positions)) + shifts[positions]


@dataclass(frozen=True)
class TermSets:
    """The distinct terms of each text, as ascending indices into a sorted vocabulary.

    Sorting makes the order of a text's terms, and so each sum over them, independent of the other
    texts.
    """

    vocabulary: list[str]
    keys: np.ndarray  # ascending values of text index * len(vocabulary) + term id
    text_count: int

    @cached_property
    def text_indices(self) -> np.ndarray:
        return self.keys // len(self.vocabulary)

    @cached_property
    def term_ids(self) -> np.ndarray:
        return self.keys - self.text_indices * len(self.vocabulary)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of terms of each text."""
        return np.bincount(self.text_indices, minlength=self.text_count)

    def contains(self, text_indices: np.ndarray, term_ids: np.ndarray) -> np.ndarray:
        """Return whether each text has the corresponding term."""
        keys = text_indices * len(self.vocabulary) + term_ids
        return np.append(self.keys, -1)[np.searchsorted(self.keys, keys)] == keys


def build_term_sets(*text_lists: Sequence[str]) -> list[TermSets]:
    """Return the term sets of each list of normalized texts, over one shared vocabulary.

    The vocabulary's first entry is the empty string, which no text has.
    """
    # No term spans a space, so the patterns run once per distinct space-delimited token.
    texts = pyarrow.array(list(chain.from_iterable(text_lists)), pyarrow.large_string())
    token_lists = pyarrow.compute.split_pattern(texts, " ")
    tokens = token_lists.flatten().dictionary_encode()
    token_terms = list(map(extract_terms, tokens.dictionary.to_numpy(zero_copy_only=False)))
    terms = list(chain.from_iterable(token_terms))
    vocabulary = sorted({"", *terms})
    ids_by_term = {term: term_id for term_id, term in enumerate(vocabulary)}
    term_ids = np.fromiter(map(ids_by_term.__getitem__, terms), np.int64, len(terms))

    token_indices, term_indices = expand_segments(
        np.fromiter(map(len, token_terms), np.int64, len(token_terms)), tokens.indices.to_numpy()
    )
    text_indices = np.repeat(np.arange(len(texts)), np.diff(token_lists.offsets.to_numpy()))
    keys = np.sort(text_indices[token_indices] * len(vocabulary) + term_ids[term_indices])
    keys = keys[np.diff(keys, prepend=-1) != 0]
    bounds = np.cumsum([0, *map(len, text_lists)]) * len(vocabulary)
    return [
        TermSets(vocabulary, keys[slice(*np.searchsorted(keys, limits))] - limits[0], len(members))
        for members, limits in zip(text_lists, pairwise(bounds), strict=True)
    ]
