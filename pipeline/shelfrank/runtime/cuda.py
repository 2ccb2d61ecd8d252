"""The CUDA backend: one long-lived thread per process runs every graph, one call at a time.

Concurrent runs on a busy GPU have returned wrong values, and cuDNN caches its attention plans per
thread. Each call copies its own inputs and returns only when its output is complete.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from shelfrank.runtime.backend import (
    PADDED_LENGTH_STEP,
    Backend,
    Batch,
    group_by_length,
    round_lengths,
    select_inputs,
)
from shelfrank.runtime.sessions import open_session

MAX_BATCH_TOKENS = 16_384
MIN_BATCH_ROWS = 8
SINGLE_BATCH_LENGTH_STEP = 32


class CudaBackend(Backend):
    memory_device = "cuda"  # where the shared graph's output stays

    def __init__(self) -> None:
        super().__init__(thread_count=1)

    def open_session(self, path: Path) -> Any:
        return open_session(path, cuda=True)

    def plan_batches(self, lengths: np.ndarray, max_length: int, is_padded: bool) -> list[Batch]:
        """Use few distinct shapes, since the first run of each selects and builds kernels."""
        longest = round_lengths(lengths.max(initial=1), SINGLE_BATCH_LENGTH_STEP, max_length)
        if len(lengths) * longest <= MAX_BATCH_TOKENS:  # one launch costs less than the padding
            padded_lengths = np.full(len(lengths), longest)
        else:
            padded_lengths = round_lengths(lengths, PADDED_LENGTH_STEP, max_length)
        return [_pad_rows(batch) for batch in group_by_length(padded_lengths, MAX_BATCH_TOKENS)]

    def run_graphs(
        self, shared: Any | None, folds: Sequence[Any], feeds: dict[str, Any]
    ) -> list[np.ndarray]:
        if shared is not None:
            binding = shared.io_binding()
            for name, values in select_inputs(shared, feeds).items():
                binding.bind_cpu_input(name, values)
            binding.bind_output("hidden", self.memory_device)
            binding.synchronize_inputs()  # binding starts the copies on another stream
            shared.run_with_iobinding(binding)
            binding.synchronize_outputs()
            feeds = feeds | {"hidden": binding.get_outputs()[0]}
        return super().run_graphs(None, folds, feeds)


@cache
def get_cuda_backend() -> CudaBackend:
    """Return the process's only CUDA backend."""
    return CudaBackend()


def _pad_rows(batch: Batch) -> Batch:
    """Round the row count up to a power of two, or to the size of a full batch."""
    power_of_two = max(MIN_BATCH_ROWS, 1 << (len(batch.rows) - 1).bit_length())
    full_size = max(1, MAX_BATCH_TOKENS // batch.length)
    return replace(batch, padded_row_count=min(power_of_two, full_size))
