"""The gradient of one optimizer step.

A step consists of `accumulation` mini-batches, which define the loss. A micro-batch is a run of
consecutive mini-batches in one forward pass, and its rows are divided among the processes. Neither
the micro-batch size nor the process count changes the gradient, apart from rounding and dropout.
"""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from shelfrank.architectures.network import CrossEncoder
from shelfrank.architectures.packing import PackedBatch, copy_indices, copy_to_device
from shelfrank.config.training import TrainSettings
from shelfrank.training.distributed import count_processes, get_rank, reduce_sum
from shelfrank.training.fgm import FgmPerturbation
from shelfrank.training.losses.base import Loss, MiniBatch
from shelfrank.training.training_set import TrainingSet


@dataclass
class MicroBatch:
    inputs: PackedBatch  # this process's rows, repeated for each pass of the loss
    local_indices: Tensor  # the indices of those rows in the micro-batch
    mini_batches: list[MiniBatch]
    fgm: FgmPerturbation | None

    @property
    def mini_batch_sizes(self) -> list[int]:
        return [len(mini_batch.targets) for mini_batch in self.mini_batches]


class GradientAccumulator:
    """Builds a step's micro-batches and backpropagates them, without synchronizing a GPU."""

    def __init__(
        self,
        network: CrossEncoder,
        training_set: TrainingSet,
        loss: Loss,
        settings: TrainSettings,
        accelerator: Accelerator,
        mini_batches_per_pass: int,
    ) -> None:
        self.network, self.training_set, self.loss = network, training_set, loss
        self.settings, self.accelerator = settings, accelerator
        self.mini_batches_per_pass = mini_batches_per_pass
        self._ddp: DistributedDataParallel | None = None
        if count_processes() > 1:
            self._ddp = DistributedDataParallel(
                network,
                gradient_as_bucket_view=True,
                find_unused_parameters=network.may_have_unused_parameters,
            )

    def build_micro_batches(self, rows: np.ndarray) -> list[MicroBatch]:
        """Return the step of `rows` on the device. This may run in a prefetching thread."""
        size = self.settings.batch_size * self.mini_batches_per_pass
        return [self._build_micro_batch(rows[i : i + size]) for i in range(0, len(rows), size)]

    def accumulate_gradients(self, micro_batches: list[MicroBatch]) -> Tensor:
        """Add the step's gradient to the parameters' `.grad`, and return its unperturbed loss."""
        row_count = sum(sum(micro_batch.mini_batch_sizes) for micro_batch in micro_batches)
        losses = []
        for micro_batch in micro_batches:
            fgm, is_last = micro_batch.fgm, micro_batch is micro_batches[-1]
            probe = fgm.create_probe(self.network.adapter.embedding_size) if fgm else None
            losses.append(self._run_pass(micro_batch, probe, row_count, is_last and not fgm))
            if fgm:
                perturbation = fgm.compute_perturbation(self.settings.fgm_epsilon)
                self._run_pass(micro_batch, perturbation, row_count, is_last)
        return torch.stack(losses).sum()

    def _build_micro_batch(self, rows: np.ndarray) -> MicroBatch:
        data, device, batch_size = self.training_set, self.network.device, self.settings.batch_size
        local_indices = np.arange(get_rank(), len(rows), count_processes())
        # Every process must run a backward pass. One without rows computes row 0, and writes its
        # logits to an index past the end, which has no gradient.
        input_indices = np.tile(local_indices if len(local_indices) else 0, self.loss.pass_count)
        inputs = self.network.build_batch(rows[input_indices])
        fgm = None
        if self.settings.fgm:
            mini_batch_indices = np.arange(len(rows)) // batch_size
            fgm = FgmPerturbation.from_layout(
                data.tokens,
                rows,
                mini_batch_indices,
                mini_batch_indices[input_indices],
                inputs.layout,
                device,
            )

        output_indices = local_indices if len(local_indices) else np.array([len(rows)])
        indices, group_ids = copy_indices([output_indices, data.group_ids[rows]], device)
        floats = np.column_stack([data.weights[rows], data.targets[rows]]).astype(np.float32)
        columns = copy_to_device(torch.from_numpy(floats), device)
        targets = columns[:, 1].long() if data.targets.ndim == 1 else columns[:, 1:]
        parts = (values.split(batch_size) for values in (targets, columns[:, 0], group_ids))
        mini_batches = [MiniBatch(*values) for values in zip(*parts, strict=True)]
        return MicroBatch(inputs, indices, mini_batches, fgm)

    def _run_pass(
        self,
        micro_batch: MicroBatch,
        perturbation: Tensor | None,
        step_row_count: int,
        is_last_pass: bool,
    ) -> Tensor:
        """Run one forward and backward pass. Only the step's last pass exchanges gradients."""
        with nullcontext() if self._ddp is None or is_last_pass else self._ddp.no_sync():
            with self.accelerator.autocast():
                logits = (self._ddp or self.network)(micro_batch.inputs, perturbation)
            logits = logits.view(self.loss.pass_count, -1, logits.shape[1])
            sizes = micro_batch.mini_batch_sizes
            if self._ddp is not None:
                logits = _gather_logits(logits, micro_batch.local_indices, sum(sizes))
            parts = zip(logits.split(sizes, dim=1), micro_batch.mini_batches, sizes, strict=True)
            loss = torch.stack(
                [
                    self.loss.compute_loss(part, mini_batch) * (size / step_row_count)
                    for part, mini_batch, size in parts
                ]
            ).sum()
            # Each process backpropagates through its own rows, and DDP divides the sum.
            self.accelerator.backward(loss * count_processes())
        return loss.detach()


def _gather_logits(local_logits: Tensor, local_indices: Tensor, row_count: int) -> Tensor:
    """Return all processes' logits [passes, rows, classes], differentiable in the local rows."""
    pass_count, _, class_count = local_logits.shape
    logits = local_logits.new_zeros(pass_count, row_count + 1, class_count)
    logits = logits.index_copy(1, local_indices, local_logits)[:, :row_count].contiguous()
    return logits + (reduce_sum(logits) - logits.detach())
