"""The files in a stacker's directory."""

from typing import Literal

from msgspec import field

from shelfrank.core.types import Detector
from shelfrank.storage.records import Record

STACKER_FILE = "stacker.json"
TREES_FILE = "trees.txt"  # LightGBM's text format; present if `linear_model` is not null
TERM_VECTORS_FILE = "term_vectors.npy"  # present if `terms` is not empty

# "alone" applies the other outputs' choices to single-product lists too.
StackedOutput = Literal["alone", "classes", "ranking", "substitute"]


class DocumentFrequenciesRecord(Record, frozen=True):
    """The number of training titles, and the number that contain each term."""

    title_count: int = field(name="titles")
    counts: dict[str, int]


class LinearModelRecord(Record, frozen=True):
    """The linear part of the residual model."""

    mean: list[float]
    scale: list[float]
    weights: list[list[float]] = field(name="weight")


class StackerRecord(Record, frozen=True):
    """`stacker.json`."""

    stacked_outputs: list[StackedOutput] = field(name="stacked")
    substitute_threshold: float = field(name="threshold")
    temperature: float
    class_weights: list[float] | None
    detector: Detector
    categories: dict[str, list[str]]
    document_frequencies: DocumentFrequenciesRecord = field(name="rarity")
    linear_model: LinearModelRecord | None = field(name="corrector")
    terms: list[str] = field(default_factory=list)  # the rows of TERM_VECTORS_FILE
    gains: list[float] = field(default_factory=lambda: [1.0, 0.1, 0.01, 0.0])
    external_models: list[str] = field(default_factory=list)
    untuned_gains: list[float] | None = None


class UntunedScoringRecord(Record, frozen=True):
    """A run's untuned reranker: its score is the expectation of `gains`."""

    encoder: str
    gains: list[float]
