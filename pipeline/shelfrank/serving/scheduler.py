"""A first-come, first-served queue that scores the pairs of several requests in one call."""

import time
from collections import deque
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from threading import Lock
from typing import Any, override

import numpy as np
import pandas as pd

from shelfrank.datasets.predictions import Predictions
from shelfrank.inference.engine import InferenceEngine
from shelfrank.inference.model import RelevanceModel
from shelfrank.runtime.pipelining import PendingTasks
from shelfrank.serving.metrics import ServerMetrics

# While one thread tokenizes or stacks, the other's batch keeps the backend's threads busy.
THREAD_COUNT = 2
# A batch's requests finish together, so a larger batch adds to the tail latency.
CPU_BATCH_ROWS_PER_THREAD, CUDA_BATCH_ROWS = 64, 1024


@dataclass(frozen=True, eq=False)
class Job:
    pairs: pd.DataFrame
    group_ids: np.ndarray  # from 0, and less than len(pairs)
    future: Future[Predictions] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.perf_counter)


_current_futures: ContextVar[list[Future[Predictions]]] = ContextVar("current_futures")


class CancellableEngine(InferenceEngine):
    """Cancels a batch's remaining encoder tasks once all of its requests are cancelled."""

    @override
    def _submit(self, *arguments: Any, **options: Any) -> PendingTasks[Any]:
        pending = super()._submit(*arguments, **options)
        futures = _current_futures.get([])

        def cancel_if_unused(_: object) -> None:
            if all(future.cancelled() for future in futures):
                pending.cancel()

        for future in futures:
            future.add_done_callback(cancel_if_unused)
        return pending


class BatchScheduler:
    """Scores queued requests in arrival order. A request never waits for a batch to fill."""

    def __init__(self, model: RelevanceModel, metrics: ServerMetrics) -> None:
        engine = model.engine
        model.engine = CancellableEngine(*(getattr(engine, f.name) for f in fields(engine)))
        self.model, self.metrics = model, metrics
        self.max_batch_rows = min(
            CUDA_BATCH_ROWS if e.is_on_cuda else CPU_BATCH_ROWS_PER_THREAD * e.backend.thread_count
            for e in engine.encoders
        )
        self._queue: deque[Job] = deque()
        self._lock = Lock()
        self._executor = ThreadPoolExecutor(THREAD_COUNT, "shelfrank-scheduler")

    def submit(self, pairs: pd.DataFrame, group_ids: np.ndarray) -> Future[Predictions]:
        """Queue one request's pairs. Cancelling the result drops the request's work."""
        job = Job(pairs, group_ids)
        with self._lock:
            self._queue.append(job)
        job.future.add_done_callback(self._remove_cancelled_jobs)
        self._executor.submit(self._score_next_batch)  # a call per job, so none is left queued
        return job.future

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _remove_cancelled_jobs(self, future: Future[Predictions]) -> None:
        if future.cancelled():
            with self._lock:
                self._queue = deque(job for job in self._queue if job.future is not future)

    def _score_next_batch(self) -> None:
        jobs: list[Job] = []
        row_count = 0
        with self._lock:
            while self._queue:
                row_count += len(self._queue[0].pairs)
                if jobs and row_count > self.max_batch_rows:
                    break
                jobs.append(self._queue.popleft())
        for job in jobs:
            self.metrics.queue_duration.observe(time.perf_counter() - job.queued_at)
        self._score_jobs(jobs)

    def _score_jobs(self, jobs: list[Job]) -> None:
        if not (jobs := [job for job in jobs if not job.future.cancelled()]):
            return
        try:
            results = self._predict_jobs(jobs)
        except Exception as error:
            if len(jobs) > 1:  # one request's failure must not fail the others
                for job in jobs:
                    self._score_jobs([job])
            else:
                with suppress(InvalidStateError):  # the job was cancelled
                    jobs[0].future.set_exception(error)
            return
        for job, predictions in zip(jobs, results, strict=True):
            with suppress(InvalidStateError):
                job.future.set_result(predictions)

    def _predict_jobs(self, jobs: list[Job]) -> list[Predictions]:
        offsets = np.cumsum([0, *(len(job.pairs) for job in jobs)])
        self.metrics.batch_size.observe(int(offsets[-1]))
        frames = [job.pairs for job in jobs]
        pairs = frames[0] if len(jobs) == 1 else pd.concat(frames, ignore_index=True)
        # Distinct ids keep each request's list separate in the stacker, even for equal queries.
        group_ids = np.concatenate([job.group_ids + offsets[i] for i, job in enumerate(jobs)])
        token = _current_futures.set(futures := [job.future for job in jobs])
        try:
            predictions = self.model.predict_pairs(pairs, group_ids)
        finally:
            _current_futures.reset(token)
            futures.clear()  # breaks the cycle through their callbacks, which holds the pairs
        return [predictions.take(np.arange(*offsets[i : i + 2])) for i in range(len(jobs))]
