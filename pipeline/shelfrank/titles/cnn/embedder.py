"""Title embeddings from an exported Text CNN."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shelfrank.runtime.backend import Batch
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.titles.cnn.word_pieces import MAX_TITLE_TOKENS, WordPieceTokenizer
from shelfrank.tokenization.token_array import TokenArray, pack_ids

GRAPH_FILE = "cnn.onnx"
BATCH_TOKENS = 2048


@dataclass(frozen=True)
class CnnEmbedder:
    tokenizer: WordPieceTokenizer
    backend: CpuBackend
    inference_session: Any

    @classmethod
    def load(cls, directory: Path) -> Self:
        backend = CpuBackend(max_batch_tokens=BATCH_TOKENS)
        inference_session = backend.open_session(directory / GRAPH_FILE)
        return cls(WordPieceTokenizer.load(directory), backend, inference_session)

    def embed_titles(self, titles: pd.DataFrame) -> np.ndarray:
        tokens = TokenArray.from_packed(list(map(pack_ids, self.tokenizer.encode_titles(titles))))
        return self.backend.submit_distinct_rows(
            tokens, self._run_batch, MAX_TITLE_TOKENS, is_padded=False
        ).wait()

    def _run_batch(self, tokens: TokenArray, batch: Batch) -> np.ndarray:
        feeds = {"input_ids": tokens.pad(batch.rows, batch.length)}
        return self.inference_session.run(None, feeds)[0]
