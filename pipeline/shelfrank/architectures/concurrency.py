"""Running independent forward passes on all CPU cores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch


def map_forward_passes[Batch, Result](
    function: Callable[[Batch], Result], batches: Iterable[Batch], device: torch.device
) -> Iterator[Result]:
    """Yield `function` of each batch in order, under the caller's gradient and autocast modes.

    On a CPU, each of torch's threads processes whole batches. Dividing every operator among the
    threads is slower, because each operator then waits for the slowest core.
    """
    thread_count = torch.get_num_threads()
    if device.type != "cpu" or thread_count == 1:
        yield from map(function, batches)
        return
    # Both modes are thread-local.
    is_grad_enabled = torch.is_grad_enabled()
    dtype, is_autocast_enabled = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def run_batch(batch: Batch) -> Result:
        with (
            torch.set_grad_enabled(is_grad_enabled),
            torch.autocast("cpu", dtype, is_autocast_enabled),
        ):
            return function(batch)

    torch.set_num_threads(1)  # new threads read this value at their first operator
    try:
        with ThreadPoolExecutor(thread_count) as executor:
            yield from executor.map(run_batch, batches, buffersize=2 * thread_count)
    finally:
        torch.set_num_threads(thread_count)
