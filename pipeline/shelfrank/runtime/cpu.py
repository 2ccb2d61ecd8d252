"""The CPU backend: one thread per core, each running whole batches without padding."""

from pathlib import Path
from typing import Any

import numpy as np

from shelfrank.core.hardware import count_usable_cores
from shelfrank.runtime.backend import (
    PADDED_LENGTH_STEP,
    Backend,
    Batch,
    group_by_length,
    round_lengths,
)
from shelfrank.runtime.sessions import open_session

MAX_BATCH_TOKENS = 512  # enough to reuse the weights; larger activations overflow the cache
MIN_BATCHES_PER_THREAD = 4  # a small call gets small batches, so that threads finish together


class CpuBackend(Backend):
    def __init__(
        self, thread_count: int | None = None, max_batch_tokens: int = MAX_BATCH_TOKENS
    ) -> None:
        super().__init__(thread_count or count_usable_cores())
        self.max_batch_tokens = max_batch_tokens

    def open_session(self, path: Path) -> Any:
        return open_session(path, cuda=False)

    def plan_batches(self, lengths: np.ndarray, max_length: int, is_padded: bool) -> list[Batch]:
        """A row's padded length depends on that row alone, and so does its result."""
        balanced_tokens = int(lengths.sum()) // (MIN_BATCHES_PER_THREAD * self.thread_count)
        padded_lengths = round_lengths(lengths, PADDED_LENGTH_STEP if is_padded else 1, max_length)
        return group_by_length(padded_lengths, min(balanced_tokens, self.max_batch_tokens))
