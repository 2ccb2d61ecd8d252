"""Worker processes that exit when their parent process does."""

import os
import time
from threading import Thread
from typing import Any

from joblib import Parallel

POLL_INTERVAL_SECONDS = 0.5


def create_worker_pool(process_count: int, **options: Any) -> Parallel:
    """Return a `joblib.Parallel` whose workers do not outlive this process."""
    return Parallel(
        process_count, initializer=_exit_with_parent, initargs=(os.getpid(),), **options
    )


def _exit_with_parent(parent_pid: int) -> None:
    # After a SIGKILL of the parent, a worker would block forever on returning its result.
    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(POLL_INTERVAL_SECONDS)
        os._exit(1)

    Thread(target=poll_parent, daemon=True).start()
