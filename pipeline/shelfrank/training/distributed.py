"""The process group of a run under `accelerate launch`.

Rank 0 runs the pipeline and broadcasts commands to the workers. The commands contain the model
and the tokens, so workers need neither the data nor a shared disk.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from shelfrank.core.types import Device
from shelfrank.training.devices import create_accelerator
from shelfrank.training.messages import decode_message, encode_message

COMMAND_TIMEOUT = timedelta(days=30)  # workers are idle during all other stages
BROADCAST_CHUNK_BYTES = 2**28
# Gradients use the default group, which may be NCCL and has a short timeout.
_command_group: Any = None


@contextmanager
def join_process_group(device: Device) -> Iterator[int]:
    """Yield this process's rank. Rank 0 stops the workers when its block succeeds."""
    global _command_group
    create_accelerator(device, "fp32")  # initializes the default group
    _command_group = distributed.new_group(backend="gloo", timeout=COMMAND_TIMEOUT)
    try:
        yield get_rank()
        # After an exception the workers may be inside a step; the launcher terminates them.
        send_command("stop")
        distributed.destroy_process_group()
    finally:
        _command_group = None


def get_rank() -> int:
    return 0 if _command_group is None else distributed.get_rank()


def count_processes() -> int:
    return 1 if _command_group is None else distributed.get_world_size()


def has_workers() -> bool:
    """Return whether this process is rank 0 of several."""
    return count_processes() > 1 and get_rank() == 0


def send_command(name: str, **arguments: Any) -> None:
    """Broadcast a command if this process has workers."""
    if has_workers():
        buffer = bytearray(encode_message([name, arguments]))
        distributed.broadcast(torch.tensor(len(buffer)), 0, _command_group)
        _broadcast_buffer(buffer)


def receive_command() -> tuple[str, dict[str, Any]]:
    """Block until rank 0 sends a command, and return its name and arguments."""
    byte_count = torch.tensor(0)
    distributed.broadcast(byte_count, 0, _command_group)
    buffer = bytearray(int(byte_count))
    _broadcast_buffer(buffer)
    name, arguments = decode_message(bytes(buffer))
    return name, arguments


def reduce_minimum(value: int) -> int:
    """Wait for all processes, without a short timeout, and return the minimum of their values."""
    result = torch.tensor(value)
    if count_processes() > 1:
        distributed.all_reduce(result, distributed.ReduceOp.MIN, _command_group)
    return int(result)


def reduce_sum(values: Tensor) -> Tensor:
    """Return the sum of `values` over all processes, without a gradient."""
    total = values.detach()
    if count_processes() > 1:
        total = total.clone()
        distributed.all_reduce(total)
    return total


def _broadcast_buffer(buffer: bytearray) -> None:
    for chunk in torch.frombuffer(buffer, dtype=torch.uint8).split(BROADCAST_CHUNK_BYTES):
        distributed.broadcast(chunk, 0, _command_group)
