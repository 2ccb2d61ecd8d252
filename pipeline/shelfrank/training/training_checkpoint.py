"""The training state on disk, from which an interrupted training resumes with the same result."""

import time
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from shelfrank.core.logging import logger
from shelfrank.storage.files import write_atomically

NOMINAL_SAVE_SECONDS = 2  # a slower save lengthens the next interval in proportion
DAMAGED_FILE_ERRORS = (EOFError, OSError, RuntimeError, UnpicklingError)  # as after a power loss


class TrainingCheckpoint:
    """`state` holds the values that the training loop and its caller need in order to resume.

    Args:
        directory: The location of the checkpoint file. With None, nothing is saved.
        interval_seconds: The minimum time between saves.
    """

    def __init__(self, directory: Path | None = None, interval_seconds: float = 0) -> None:
        self.path = directory and directory / "training.pt"
        self.interval_seconds = interval_seconds
        self.state: dict[str, Any] = {}
        if self.path and self.path.exists():
            try:
                self.state = torch.load(self.path, "cpu", weights_only=True)
            except DAMAGED_FILE_ERRORS:
                logger.warning("%s: is damaged, so training starts again at step 0", self.path)
        self._next_save_time = time.monotonic() + interval_seconds

    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._next_save_time

    def save(self, **extra_state: Any) -> None:
        assert self.path is not None
        start_time = time.monotonic()
        with write_atomically(self.path) as temporary_path:
            torch.save(self.state | extra_state, temporary_path)
        backoff_factor = max(1, (time.monotonic() - start_time) / NOMINAL_SAVE_SECONDS)
        self._next_save_time = time.monotonic() + self.interval_seconds * backoff_factor
