"""Finding the largest micro-batch that fits in a GPU's memory."""

import math

import numpy as np
import torch
from accelerate import Accelerator

from shelfrank.architectures.network import CrossEncoder
from shelfrank.config.training import TrainSettings
from shelfrank.core.errors import TrainingError
from shelfrank.training.devices import release_device_memory
from shelfrank.training.distributed import count_processes

RESERVED_BYTES = 2**29  # for fragmentation, prefetched batches and communication buffers


def find_micro_batch_size(
    network: CrossEncoder, settings: TrainSettings, pass_count: int, accelerator: Accelerator
) -> int:
    """Return the number of mini-batches per forward pass, by trial passes on the longest row.

    If a single mini-batch does not fit, this enables `network.recompute_activations`. The trials
    precede training because an out-of-memory error inside a step would leave partial gradients and
    desynchronize the processes.

    Raises:
        TrainingError: One mini-batch does not fit even with recomputed activations.
    """

    def is_within_memory(mini_batch_count: int) -> bool:
        row_count = math.ceil(mini_batch_count * settings.batch_size / count_processes())
        try:
            _run_trial(network, row_count * pass_count, settings.fgm, accelerator)
        except torch.OutOfMemoryError:
            return False
        finally:
            network.zero_grad()
        return True

    total = settings.accumulation
    # Only the smallest size for each number of passes per step is useful.
    sizes = sorted({math.ceil(total / count) for count in range(1, total + 1)}, reverse=True)
    for network.recompute_activations in (False, True):
        for size in sizes:
            is_accepted = is_within_memory(size)
            release_device_memory()
            if is_accepted:
                return size
    raise TrainingError(
        f"a mini-batch of {settings.batch_size} rows with up to {network.store.lengths.max()} "
        f"tokens does not fit in the memory of {network.device}; lower train.batch_size or the "
        "encoder's max_length, or raise its frozen_layers"
    )


def _run_trial(
    network: CrossEncoder, row_count: int, use_fgm: bool, accelerator: Accelerator
) -> None:
    # Placeholders for AdamW's two moments, accumulated gradients and DDP's buckets.
    parameters = network.list_trainable_parameters() * (3 + (count_processes() > 1))
    placeholders = [torch.empty_like(parameter) for parameter in parameters]
    placeholders.append(torch.empty(RESERVED_BYTES, dtype=torch.uint8, device=network.device))

    batch = network.build_batch(np.full(row_count, network.store.lengths.argmax()))
    shape = (len(batch.word_indices), network.adapter.embedding_size)
    probe = torch.zeros(shape, device=network.device, requires_grad=True) if use_fgm else None
    with accelerator.autocast():
        logits = network.train()(batch, probe)
    logits.sum().backward()
