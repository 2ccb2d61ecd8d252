"""Storage for the frozen layers' output, which is the same in every fold and epoch."""

import shutil
import tempfile
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from shelfrank.architectures.packing import copy_to_device
from shelfrank.core.logging import logger

MAX_MEMORY_BYTES = 2 * 2**30  # a larger cache is memory-mapped from a temporary file
MAX_FREE_DISK_FRACTION = 0.8  # the remainder is reserved for checkpoints and graphs


class FrozenOutputCache:
    """One float16 vector per token of a TokenStore, in host memory or on disk."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def allocate(cls, token_count: int, hidden_size: int, directory: Path | None) -> Self | None:
        """Return an empty cache, or None if it fits neither in memory nor in `directory`.

        `directory` defaults to the system's temporary directory.
        """
        shape, byte_count = (token_count, hidden_size), token_count * hidden_size * 2
        if byte_count <= MAX_MEMORY_BYTES:
            return cls(np.empty(shape, np.float16))
        directory = directory or Path(tempfile.gettempdir())
        free_bytes = shutil.disk_usage(directory).free
        if byte_count > MAX_FREE_DISK_FRACTION * free_bytes:
            logger.warning(
                "%s: %.1f GB free, but caching the frozen layers' output takes %.1f GB; "
                "recomputing it in every step, which is slower",
                *(directory, free_bytes / 1e9, byte_count / 1e9),
            )
            return None
        # The operating system deletes the file when it is unmapped, also if the process is killed.
        with tempfile.TemporaryFile(dir=directory) as file:
            return cls(np.memmap(file, np.float16, "w+", shape=shape))

    def write_vectors(self, token_indices: np.ndarray, vectors: Tensor) -> None:
        self.values[token_indices] = vectors.half().cpu().numpy()

    def read_vectors(self, token_indices: np.ndarray, device: torch.device) -> Tensor:
        return copy_to_device(torch.from_numpy(self.values.take(token_indices, axis=0)), device)
