"""A linear layer on title embeddings: the saved form of most models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.core.numerics import softmax
from shelfrank.titles.arrays import read_arrays
from shelfrank.titles.interfaces import Embedder

HEAD_FILE = "head.npz"
ABSENT_CLASS_BIAS = -1e4  # for a class without training rows


@dataclass(frozen=True)
class LinearHead:
    embedder: Embedder
    weight: np.ndarray  # [dimensions, classes]
    bias: np.ndarray

    @classmethod
    def load(cls, embedder: Embedder, directory: Path) -> Self:
        weight, bias = read_arrays(directory / HEAD_FILE, "weight", "bias")
        return cls(embedder, weight, bias)

    def predict_probabilities(self, titles: pd.DataFrame) -> np.ndarray:
        return softmax(self.embedder.embed_titles(titles).astype(float) @ self.weight + self.bias)


def save_head(weight: np.ndarray, bias: np.ndarray, directory: Path) -> None:
    np.savez(directory / HEAD_FILE, weight=weight.astype(np.float32), bias=bias.astype(np.float32))
