"""Tokenized rows with their targets, weights and group ids."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.architectures.token_store import TokenStore
from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import GAINS
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.token_array import TokenArray

TOKENIZATION_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class TrainingSet:
    """The input of a Trainer.

    Raises:
        InputError: The arrays differ in length, or a weight is negative or not finite.
    """

    tokens: TokenStore
    targets: np.ndarray  # [rows] class indices, or [rows, classes] probabilities
    weights: np.ndarray  # [rows]: multiplies each row's loss
    group_ids: np.ndarray  # [rows]: equal for the rows of one query
    gains: np.ndarray = field(default_factory=GAINS.copy)  # [classes], for a listwise loss

    def __post_init__(self) -> None:
        for name in ("targets", "weights", "group_ids"):
            if (row_count := len(getattr(self, name))) != len(self.tokens):
                raise InputError(f"{name} has {row_count} rows, expected {len(self.tokens)}")
        if (is_invalid := ~np.isfinite(self.weights) | (self.weights < 0)).any():
            row = is_invalid.argmax()
            raise InputError(
                f"weights must be finite and non-negative, got {self.weights[row]} at index {row}"
            )

    def __len__(self) -> int:
        return len(self.tokens)

    def compute_class_frequencies(self, class_count: int) -> np.ndarray:
        if self.targets.ndim == 1:
            return np.bincount(self.targets, minlength=class_count) / len(self)
        return self.targets.mean(axis=0)

    @classmethod
    def from_pairs(
        cls,
        pairs: pd.DataFrame,
        pair_tokenizer: PairTokenizer,
        targets: np.ndarray,
        weights: np.ndarray | None = None,
        gains: np.ndarray = GAINS,
    ) -> Self:
        """Tokenize query-product pairs, grouped by query. `weights` defaults to 1."""
        chunks = [
            pair_tokenizer.tokenize_pairs(pairs[start : start + TOKENIZATION_CHUNK_ROWS])
            for start in range(0, len(pairs), TOKENIZATION_CHUNK_ROWS)
        ]
        tokens = TokenStore.from_tokens(TokenArray.concatenate(chunks), pair_tokenizer.template)
        weights = np.ones(len(pairs)) if weights is None else weights
        return cls(tokens, targets, weights, get_group_ids(pairs), gains)

    @classmethod
    def from_texts(
        cls, texts: list[str], pair_tokenizer: PairTokenizer, targets: np.ndarray
    ) -> Self:
        """Tokenize single texts, each with weight 1 and its own group."""
        tokens = TokenStore.from_tokens(
            pair_tokenizer.tokenize_texts(texts), pair_tokenizer.template
        )
        return cls(tokens, targets, np.ones(len(texts)), np.arange(len(texts)))
