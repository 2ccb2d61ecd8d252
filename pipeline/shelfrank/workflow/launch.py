"""Running the pipeline on one of the processes that `accelerate launch` starts."""

from collections.abc import Iterator
from contextlib import contextmanager

from shelfrank.core.hardware import get_world_size
from shelfrank.core.logging import logger
from shelfrank.core.types import Device


@contextmanager
def run_on_main_process(device: Device) -> Iterator[bool]:
    """Yield True on rank 0. Other ranks run the worker loop, then yield False."""
    if get_world_size() == 1:
        yield True
        return
    from shelfrank.training.distributed import join_process_group
    from shelfrank.training.worker import run_worker_loop

    with join_process_group(device) as rank:
        if rank == 0:
            logger.info("training with %d processes", get_world_size())
        else:
            run_worker_loop()
        yield rank == 0
