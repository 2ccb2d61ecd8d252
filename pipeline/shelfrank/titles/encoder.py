"""Title embeddings from a pretrained encoder or a trained model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from shelfrank.datasets.predictions import append_output_columns
from shelfrank.storage.manifest import open_model_directory
from shelfrank.titles.cnn.embedder import CnnEmbedder
from shelfrank.titles.interfaces import Embedder
from shelfrank.titles.preprocessing import TitlePreprocessor

ENCODER_KIND = "title encoder"


@dataclass(frozen=True)
class TitleEncoder:
    embedder: Embedder
    preprocessor: TitlePreprocessor

    @classmethod
    def load(cls, directory: str | Path) -> Self:
        """Load the output of `titles pretrain`, or raise ModelFileError."""
        directory = Path(directory)
        with open_model_directory(directory, ENCODER_KIND) as (_, version):
            return cls(CnnEmbedder.load(directory), TitlePreprocessor.load(directory, version))

    def embed(self, titles: object) -> np.ndarray:
        """Return [titles, dimensions] for any input that `TitleModel.embed` accepts."""
        _, preprocessed = self.preprocessor.preprocess_argument(titles)
        return self._embed_titles(preprocessed)

    def append_embeddings(self, frame: pd.DataFrame, titles: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the columns `vector_0`, `vector_1`... of its preprocessed titles."""
        columns = {f"vector_{i}": values for i, values in enumerate(self._embed_titles(titles).T)}
        return append_output_columns(frame, columns)

    def _embed_titles(self, titles: pd.DataFrame) -> np.ndarray:
        if titles.empty:  # embed one empty title to get the number of dimensions
            return self.embedder.embed_titles(titles.reindex([0], fill_value=""))[:0]
        return self.embedder.embed_titles(titles)
