"""Overlapping the calling thread's work with a backend's."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class PendingTasks[Result]:
    """Queued backend tasks, and the function that combines their results."""

    futures: list[Future[Any]]
    combine: Callable[[], Result]

    def wait(self) -> Result:
        try:
            return self.combine()
        finally:
            self.cancel()  # after an error or Ctrl-C, the remaining tasks do not run

    def cancel(self) -> None:
        for future in self.futures:
            future.cancel()


def run_pipelined[Result](jobs: Iterable[PendingTasks[Result]]) -> Iterator[Result]:
    """Yield each job's result, after queueing the next job so that the backend stays busy."""
    queue: deque[PendingTasks[Result]] = deque()
    try:
        for job in jobs:
            queue.append(job)
            if len(queue) > 1:
                yield queue.popleft().wait()
        while queue:
            yield queue.popleft().wait()
    finally:
        for job in queue:
            job.cancel()
