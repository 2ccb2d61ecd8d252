"""The interface of a device that runs graphs."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from shelfrank.runtime.pipelining import PendingTasks
from shelfrank.tokenization.token_array import TokenArray

PADDED_LENGTH_STEP = 16  # fused GPU attention needs a multiple of 8


@dataclass(frozen=True)
class Batch:
    rows: np.ndarray  # indices into a TokenArray
    length: int  # tokens per row, padding included
    padded_row_count: int  # `rows` is repeated up to this count, to limit the distinct shapes


class Backend(ABC):
    """Owns a device's session options, batch shapes and long-lived worker threads."""

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count
        self._executors: dict[int, ThreadPoolExecutor] = {}  # threads do not survive a fork

    def submit[Result](self, task: Callable[..., Result], *arguments: Any) -> Future[Result]:
        executor = self._executors.get(os.getpid()) or self._executors.setdefault(
            os.getpid(), ThreadPoolExecutor(self.thread_count, "shelfrank")
        )
        return executor.submit(task, *arguments)

    def submit_distinct_rows(
        self,
        tokens: TokenArray,
        run_batch: Callable[[TokenArray, Batch], np.ndarray],
        max_length: int,
        is_padded: bool,
    ) -> PendingTasks[np.ndarray]:
        """Queue each distinct row once. The result has `run_batch`'s output for every row."""
        first_rows, distinct_indices = tokens.find_distinct_rows()
        batches = self.plan_batches(tokens.lengths[first_rows], max_length, is_padded)
        futures = [
            self.submit(run_batch, tokens, replace(batch, rows=first_rows[batch.rows]))
            for batch in batches
        ]

        def scatter() -> np.ndarray:
            if not batches:
                return np.empty((0, 1))
            positions = np.argsort(np.concatenate([batch.rows for batch in batches]))
            return np.vstack([future.result() for future in futures])[positions[distinct_indices]]

        return PendingTasks(futures, scatter)

    @abstractmethod
    def open_session(self, path: Path) -> Any:
        """Return an onnxruntime session."""

    @abstractmethod
    def plan_batches(self, lengths: np.ndarray, max_length: int, is_padded: bool) -> list[Batch]:
        """Assign each row of `lengths` to one batch. Only `is_padded` graphs can mask padding."""

    def run_graphs(
        self, shared: Any | None, folds: Sequence[Any], feeds: dict[str, Any]
    ) -> list[np.ndarray]:
        """Return the logits of each session in `folds`, after `shared` if there is one."""
        if shared is not None:
            feeds = feeds | {"hidden": shared.run(None, select_inputs(shared, feeds))[0]}
        return [session.run(None, select_inputs(session, feeds))[0] for session in folds]


def select_inputs(session: Any, feeds: dict[str, Any]) -> dict[str, Any]:
    return {node.name: feeds[node.name] for node in session.get_inputs()}


def round_lengths(lengths: np.ndarray, step: int, max_length: int) -> np.ndarray:
    return np.minimum(-(-lengths // step) * step, max_length)


def group_by_length(padded_lengths: np.ndarray, max_tokens: int) -> list[Batch]:
    """Return batches of equal-length rows within `max_tokens`, the largest first."""
    order = np.argsort(padded_lengths, kind="stable")
    lengths, starts = np.unique(padded_lengths[order], return_index=True)
    batches = []
    for length, rows in zip(lengths.tolist(), np.split(order, starts[1:]), strict=False):
        size = max(1, max_tokens // length)
        parts = (rows[start : start + size] for start in range(0, len(rows), size))
        batches += [Batch(part, length, len(part)) for part in parts]
    return sorted(batches, key=lambda batch: -len(batch.rows) * batch.length)
