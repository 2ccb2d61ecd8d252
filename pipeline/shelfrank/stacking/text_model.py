"""The fitted state of the text features."""

from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from shelfrank.core.types import Detector
from shelfrank.stacking.document_frequencies import DocumentFrequencies
from shelfrank.stacking.term_vectors import TermVectors


@dataclass(frozen=True)
class TextModel:
    """The term statistics of the training titles, and the language detector."""

    document_frequencies: DocumentFrequencies = field(default_factory=DocumentFrequencies)
    term_vectors: TermVectors = field(default_factory=TermVectors)
    detector: Detector = "py3langid"

    @classmethod
    def fit(cls, titles: pd.Series, detector: Detector) -> Self:
        """Fit the term statistics on `titles`."""
        return cls(DocumentFrequencies.fit(titles), TermVectors.fit(titles), detector)
