"""Document frequencies of terms in the training titles."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.stacking.terms import extract_terms
from shelfrank.text.cleaning import normalize_text

MAX_TERMS = 100_000
MAX_TITLES = 200_000


def sample_titles(titles: pd.Series, max_count: int) -> list[str]:
    """Return at most `max_count` distinct titles, independent of the row order."""
    distinct_titles = sorted(titles.unique().tolist())
    return distinct_titles[:: 1 + len(distinct_titles) // max_count]


@dataclass(frozen=True)
class DocumentFrequencies:
    """The number of distinct training titles, and the number that contain each term."""

    title_count: int = 0
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def fit(cls, titles: pd.Series) -> Self:
        """Count the `MAX_TERMS` most frequent terms in a sample of `titles`."""
        sample = sample_titles(titles, MAX_TITLES)
        counts = Counter(
            term for title in sample for term in sorted({*extract_terms(normalize_text(title))})
        )
        return cls(len(sample), dict(counts.most_common(MAX_TERMS)))

    def compute_idf(self, terms: list[str]) -> np.ndarray:
        """Return the inverse document frequency of each term."""
        total, get_count = self.title_count + 1, self.counts.get
        return np.array([math.log(total / (get_count(term, 0) + 0.5)) for term in terms])
