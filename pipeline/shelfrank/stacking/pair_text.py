"""Normalized text, terms, languages and embeddings of a chunk of pairs, shared by feature groups.

Each value is computed on first use, once per distinct text.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from shelfrank.stacking.terms import TermSets, build_term_sets, expand_segments
from shelfrank.stacking.text_model import TextModel
from shelfrank.text.cleaning import normalize_text
from shelfrank.text.language import detect_languages

TITLE_PREFIX_CHARACTERS = 40  # a title usually names the product before any compatible products


def to_object_array(values: Iterable[object]) -> np.ndarray:
    """Return a one-dimensional array of references, so that indexing copies no text."""
    return np.fromiter(values, object)


def contains_substrings(texts: np.ndarray, substrings: np.ndarray) -> np.ndarray:
    """Return `substring in text` for each element of two object arrays."""
    return np.fromiter(
        map(operator.contains, texts.tolist(), substrings.tolist(), strict=True), bool
    )


def divide_or_nan(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where the denominator is 0."""
    return numerators / np.where(denominators == 0, np.nan, denominators)


class TextColumn:
    """A dictionary-encoded column of text."""

    def __init__(self, column: pd.Series) -> None:
        encoded = pyarrow.chunked_array(pyarrow.array(column)).combine_chunks().dictionary_encode()
        self.codes = encoded.indices.to_numpy().astype(np.int64)  # [pairs]
        self.distinct = encoded.dictionary.to_numpy(zero_copy_only=False)

    @cached_property
    def normalized(self) -> np.ndarray:
        """The normalized form of each distinct text."""
        return to_object_array(map(normalize_text, self.distinct))


class FieldTerms(NamedTuple):
    """The term sets of each field's distinct texts, over one vocabulary."""

    query: TermSets
    title: TermSets
    title_prefix: TermSets
    brand: TermSets
    color: TermSets


@dataclass(frozen=True)
class QueryTerms:
    """One entry for each distinct query term of each pair, ordered by pair and then by term."""

    pair_count: int
    rows: np.ndarray  # the entry's pair
    term_ids: np.ndarray  # its index in the shared vocabulary
    term_codes: np.ndarray  # its index in `distinct_terms`
    distinct_terms: np.ndarray
    title_codes: np.ndarray  # its pair's distinct title
    is_in_title: np.ndarray

    def sum_by_pair(self, values: np.ndarray) -> np.ndarray:
        """Return each pair's sum of the per-entry `values`."""
        return np.bincount(self.rows, values, self.pair_count)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of query terms of each pair."""
        return np.bincount(self.rows, minlength=self.pair_count)

    def average_by_pair(self, values: np.ndarray) -> np.ndarray:
        """Return each pair's mean of the per-entry `values`; NaN if its query has no term."""
        return divide_or_nan(self.sum_by_pair(values), self.counts)


@dataclass(eq=False)
class PairText:
    """The analyzed text of `pairs`."""

    pairs: pd.DataFrame
    model: TextModel

    @cached_property
    def query(self) -> TextColumn:
        return TextColumn(self.pairs["query"])

    @cached_property
    def title(self) -> TextColumn:
        return TextColumn(self.pairs["product_title"])

    @cached_property
    def brand(self) -> TextColumn:
        return TextColumn(self.pairs["product_brand"])

    @cached_property
    def color(self) -> TextColumn:
        return TextColumn(self.pairs["product_color"])

    @cached_property
    def terms(self) -> FieldTerms:
        titles = self.title.normalized.tolist()
        return FieldTerms(
            *build_term_sets(
                self.query.normalized.tolist(),
                titles,
                [title[:TITLE_PREFIX_CHARACTERS] for title in titles],
                self.brand.normalized.tolist(),
                self.color.normalized.tolist(),
            )
        )

    @cached_property
    def query_terms(self) -> QueryTerms:
        term_sets = self.terms.query
        rows, indices = expand_segments(term_sets.sizes, self.query.codes)
        distinct_ids, term_codes = np.unique(term_sets.term_ids, return_inverse=True)
        term_ids, title_codes = term_sets.term_ids[indices], self.title.codes[rows]
        return QueryTerms(
            pair_count=len(self.pairs),
            rows=rows,
            term_ids=term_ids,
            term_codes=term_codes[indices],
            distinct_terms=to_object_array(term_sets.vocabulary[i] for i in distinct_ids.tolist()),
            title_codes=title_codes,
            is_in_title=self.terms.title.contains(title_codes, term_ids),
        )

    @cached_property
    def idf(self) -> np.ndarray:
        """The inverse document frequency of each term id."""
        return self.model.document_frequencies.compute_idf(self.terms.title.vocabulary)

    @cached_property
    def title_embeddings(self) -> np.ndarray:
        """[pairs, dimension]."""
        return self.model.term_vectors.embed_texts(self.terms.title)[self.title.codes]

    @cached_property
    def languages(self) -> tuple[np.ndarray, np.ndarray]:
        """The language of each pair's query, and of its title."""
        texts = [*self.query.distinct, *self.title.distinct]
        languages = to_object_array(detect_languages(texts, self.model.detector))
        return languages[self.query.codes], languages[len(self.query.distinct) + self.title.codes]
