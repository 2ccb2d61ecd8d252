"""Scoring with the exported graphs of one encoder."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.core.errors import InferenceError
from shelfrank.core.logging import create_progress_bar
from shelfrank.core.numerics import softmax
from shelfrank.core.types import Device
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import get_locale_mask
from shelfrank.runtime.backend import Backend, Batch
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.runtime.cuda import get_cuda_backend
from shelfrank.runtime.pipelining import PendingTasks, run_pipelined
from shelfrank.runtime.sessions import should_score_on_cuda
from shelfrank.storage.migrations import FormatVersion
from shelfrank.storage.records import read_record
from shelfrank.storage.schemas.encoder import GRAPHS_FILE, GraphMetadata
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.token_array import TokenArray

SHARED_GRAPH = "shared.onnx"
CHUNK_ROWS = 2048  # tokenized while the previous chunk is being scored
MASKED = -10_000.0  # added to the attention scores of padding; representable in float16


def get_fold_graph_name(fold: int) -> str:
    return f"fold{fold}.onnx"


def get_fp32_graph_path(graph: Path) -> Path:
    """Return the path of the graph that computes in fp32 with the fp16 `graph`'s weights."""
    return graph.with_suffix(".fp32.onnx")


@dataclass(frozen=True)
class Sessions:
    shared: Any | None  # the frozen layers, whose output feeds every fold
    folds: list[Any]

    @cached_property
    def input_types(self) -> dict[str, str]:
        sessions = filter(None, (self.shared, self.folds[0]))
        return {node.name: node.type for session in sessions for node in session.get_inputs()}


class OnnxEncoder:
    """Safe to call from several threads. Encoders of one model share `cpu_backend`."""

    def __init__(
        self,
        directory: Path,
        device: Device = "auto",
        cpu_backend: CpuBackend | None = None,
        version: FormatVersion | None = None,
    ) -> None:
        self.name = directory.name
        self.graphs = graphs = read_record(directory / GRAPHS_FILE, GraphMetadata, version)
        self.pair_tokenizer = PairTokenizer.load(directory, version)
        self.is_on_cuda = should_score_on_cuda(device, graphs.for_gpu)
        self.backend: Backend = (
            get_cuda_backend() if self.is_on_cuda else cpu_backend or CpuBackend()
        )
        names = [SHARED_GRAPH] * graphs.has_shared_graph
        names += map(get_fold_graph_name, range(graphs.fold_count))
        self._paths = [directory / name for name in names]
        self._file_ids = self._read_file_ids()
        self._sessions = self._open_sessions(self._paths)

    def predict(self, pairs: pd.DataFrame, fold: int | None = None) -> np.ndarray:
        """Return [pairs, 4] probabilities of `fold`, or the folds' mean. See `submit_pairs`."""
        starts = range(0, max(1, len(pairs)), CHUNK_ROWS)
        description = self.name if fold is None else f"{self.name} fold {fold}"
        parts = []
        with create_progress_bar(description, len(pairs)) as bar:
            jobs = (self.submit_pairs(pairs[start : start + CHUNK_ROWS], fold) for start in starts)
            for probabilities in run_pipelined(jobs):
                parts.append(probabilities)
                bar.update(len(probabilities))
        return np.vstack(parts)

    def submit_pairs(
        self, pairs: pd.DataFrame, fold: int | None = None
    ) -> PendingTasks[np.ndarray]:
        """Tokenize and queue `pairs`. Probabilities are NaN outside the encoder's locales."""
        is_covered = get_locale_mask(self.graphs.locales, pairs)
        covered_pairs = pairs if is_covered.all() else pairs[is_covered]
        pending = self.submit_tokens(self.pair_tokenizer.tokenize_pairs(covered_pairs), fold)

        def scatter() -> np.ndarray:
            probabilities = np.full((len(pairs), len(LABEL_CODES)), np.nan)
            probabilities[is_covered] = pending.wait()
            return probabilities

        return PendingTasks(pending.futures, scatter)

    def submit_tokens(
        self, tokens: TokenArray, fold: int | None = None, rescore_overflows: bool = True
    ) -> PendingTasks[np.ndarray]:
        """Queue `tokens`. The result is [rows, classes] probabilities."""
        run_batch = partial(self._run_batch, fold=fold, rescore_overflows=rescore_overflows)
        return self.backend.submit_distinct_rows(
            tokens, run_batch, self.pair_tokenizer.max_length, self.graphs.for_gpu
        )

    def _run_batch(
        self, tokens: TokenArray, batch: Batch, fold: int | None, rescore_overflows: bool
    ) -> np.ndarray:
        rows = batch.rows
        padded_rows = np.resize(rows, batch.padded_row_count)
        probabilities = self._run(self._sessions, tokens, padded_rows, batch.length, fold)
        probabilities = probabilities[: len(rows)]
        has_overflow = ~np.isfinite(probabilities).all(axis=1)
        if rescore_overflows and has_overflow.any():
            sessions = self._fp32_sessions
            rescored = self._run(sessions, tokens, rows[has_overflow], batch.length, fold)
            if not np.isfinite(rescored).all():
                raise InferenceError(f"{self.name}: returned non-finite logits in fp32")
            probabilities[has_overflow] = rescored
        return probabilities

    def _run(
        self,
        sessions: Sessions,
        tokens: TokenArray,
        rows: np.ndarray,
        length: int,
        fold: int | None,
    ) -> np.ndarray:
        if self.graphs.is_generic and not self.is_on_cuda and len(rows) > 1:
            # A traced graph may contain any operator, and some round differently by batch size.
            single_rows = np.split(rows, len(rows))
            return np.vstack([self._run(sessions, tokens, r, length, fold) for r in single_rows])
        ids, lengths = tokens.pad(rows, length), tokens.lengths[rows].astype(np.int32)
        feeds = {"input_ids": ids, "lengths": lengths}
        if "token_type_ids" in sessions.input_types:
            feeds["token_type_ids"] = self.pair_tokenizer.template.get_token_types(ids).astype(
                np.int32
            )
        if padding_type := sessions.input_types.get("padding"):
            dtype = np.float16 if "float16" in padding_type else np.float32
            is_padding = np.arange(length) >= lengths[:, None]
            feeds["padding"] = (is_padding * MASKED).astype(dtype)[:, None, None, :]
        folds = sessions.folds if fold is None else [sessions.folds[fold]]
        logits = np.array(self.backend.run_graphs(sessions.shared, folds, feeds), np.float64)
        with np.errstate(invalid="ignore"):
            return softmax(logits).mean(axis=0)

    @cached_property
    def _fp32_sessions(self) -> Sessions:
        paths = [get_fp32_graph_path(path) for path in self._paths]
        if not all(path.exists() for path in paths) or self._read_file_ids() != self._file_ids:
            raise InferenceError(
                f"{self.name}: its {self.graphs.precision} graph overflowed on a row, and "
                f"{paths[0].parent} has no matching fp32 graph; export the run again"
            )
        return self._open_sessions(paths)

    def _read_file_ids(self) -> list[tuple[int, int]]:
        """Identify the graph files, so that a lazy load can detect a replaced model."""
        return [(stat.st_ino, stat.st_mtime_ns) for stat in map(Path.stat, self._paths)]

    def _open_sessions(self, paths: list[Path]) -> Sessions:
        sessions = [self.backend.open_session(path) for path in paths]
        shared = sessions.pop(0) if self.graphs.has_shared_graph else None
        return Sessions(shared, sessions)
