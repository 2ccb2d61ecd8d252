"""The scoring path from cleaned pairs to predictions: encoders, then the stacker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shelfrank.core.logging import create_progress_bar
from shelfrank.datasets.pairs import chunk_by_query, require_locale_coverage
from shelfrank.datasets.predictions import Predictions
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.runtime.pipelining import PendingTasks, run_pipelined
from shelfrank.stacking.model import Stacker

if TYPE_CHECKING:
    from shelfrank.inference.explanation import Explainer

CHUNK_ROWS = 4096
# Called with a chunk's pairs, its probabilities by encoder name, and its group ids.
type StackFunction[Result] = Callable[[pd.DataFrame, dict[str, np.ndarray], np.ndarray], Result]


@dataclass(frozen=True)
class InferenceEngine:
    """Holds the sessions and worker threads for the lifetime of a model. It is thread-safe."""

    encoders: list[OnnxEncoder]
    stacker: Stacker

    @cached_property
    def explainer(self) -> Explainer:
        from shelfrank.inference.explanation import Explainer  # imports scipy.sparse, which is slow

        return Explainer(self.stacker, [encoder.name for encoder in self.encoders])

    def predict(self, pairs: pd.DataFrame, group_ids: np.ndarray) -> Predictions:
        """Score `pairs`. The stacker compares a pair only with those that share its group id."""
        parts = self._score_chunks(pairs, group_ids, self.stacker.predict)
        return parts[0][1] if len(pairs) <= CHUNK_ROWS else Predictions.concatenate(parts)

    def explain(self, pairs: pd.DataFrame, group_ids: np.ndarray) -> tuple[Predictions, np.ndarray]:
        """Return the result of `predict`, and each pair's record for `explainer.append_columns`."""

        def stack_and_explain(
            chunk: pd.DataFrame, probabilities: dict[str, np.ndarray], chunk_ids: np.ndarray
        ) -> tuple[Predictions, np.ndarray]:
            predictions = self.stacker.predict(chunk, probabilities, chunk_ids)
            records = self.explainer.compute_records(chunk, probabilities, chunk_ids, predictions)
            return predictions, records

        parts = self._score_chunks(pairs, group_ids, stack_and_explain)
        records = np.empty(len(pairs), self.explainer.record_type)
        for rows, (_, chunk_records) in parts:
            records[rows] = chunk_records
        return Predictions.concatenate((rows, result[0]) for rows, result in parts), records

    def _score_chunks[Result](
        self, pairs: pd.DataFrame, group_ids: np.ndarray, stack: StackFunction[Result]
    ) -> list[tuple[np.ndarray, Result]]:
        """Return the row indices and the result of `stack` for each chunk of whole groups.

        While the encoders run one chunk, this thread tokenizes the next chunk and stacks the
        previous one.
        """
        require_locale_coverage([encoder.graphs.locales for encoder in self.encoders], pairs)
        if len(pairs) <= CHUNK_ROWS:
            return [(np.arange(len(pairs)), self._submit(pairs, group_ids, stack).wait())]
        chunks = chunk_by_query(group_ids, CHUNK_ROWS)
        jobs = (self._submit(pairs.iloc[rows], group_ids[rows], stack) for rows in chunks)
        parts = []
        with create_progress_bar("scoring", len(pairs)) as bar:
            for rows, result in zip(chunks, run_pipelined(jobs), strict=True):
                parts.append((rows, result))
                bar.update(len(rows))
        return parts

    def _submit[Result](
        self, pairs: pd.DataFrame, group_ids: np.ndarray, stack: StackFunction[Result]
    ) -> PendingTasks[Result]:
        pending = {encoder.name: encoder.submit_pairs(pairs) for encoder in self.encoders}

        def stack_encoders() -> Result:
            return stack(pairs, {name: tasks.wait() for name, tasks in pending.items()}, group_ids)

        return PendingTasks(
            [f for tasks in pending.values() for f in tasks.futures], stack_encoders
        )
