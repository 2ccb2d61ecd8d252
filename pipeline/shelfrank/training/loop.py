"""The training loop of every network: shuffling, prefetching, clipping and checkpoints."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from shelfrank.config.training import TrainSettings
from shelfrank.core.logging import create_progress_bar, logger
from shelfrank.training.distributed import get_rank
from shelfrank.training.loss_monitor import LossMonitor
from shelfrank.training.optimizer import compute_learning_rate_factor, create_optimizer
from shelfrank.training.training_checkpoint import TrainingCheckpoint

DISPLAYED_LOSS_STEPS = 20


@dataclass
class TrainingTask:
    """A network and the computation of its gradients."""

    network: nn.Module
    parameters: list[nn.Parameter]
    # Receives one step's row indices, or their `prepare_step` result, and returns the step's loss.
    accumulate_gradients: Callable[[Any], Tensor | float]
    head: Sequence[nn.Parameter] = ()  # trained at `head_learning_rate`
    on_step_end: Callable[[float], None] = lambda completed_fraction: None
    extra_state: Sequence[Tensor] = ()  # updated without gradients, and saved in checkpoints
    prepare_step: Callable[[np.ndarray], Any] | None = None  # runs one step ahead, in a thread
    shuffle_rows: Callable[[np.random.Generator, np.ndarray], np.ndarray] = (
        np.random.Generator.permutation
    )

    def get_state(self) -> list[Tensor]:
        """Return the tensors that training changes, without copying."""
        return [tensor.detach() for tensor in (*self.parameters, *self.extra_state)]

    def load_state(self, state: list[Tensor]) -> None:
        for tensor, value in zip(self.get_state(), state, strict=True):
            tensor.copy_(value)


def train_epochs(
    task: TrainingTask,
    rows: np.ndarray,
    settings: TrainSettings,
    accelerator: Accelerator,
    seed: int,
    description: str,
    unit: str = "pair",
    training_checkpoint: TrainingCheckpoint | None = None,
) -> Iterator[list[float]]:
    """Yield each epoch's step losses, with the network in eval mode. The caller may stop early.

    When resuming from `training_checkpoint`, the epochs that were already yielded are skipped.

    Raises:
        TrainingError: The loss or its gradient is not finite.
    """
    checkpoint = training_checkpoint or TrainingCheckpoint()
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    step_starts = range(0, len(rows), settings.batch_size * settings.accumulation)
    steps_per_epoch = len(step_starts)
    step, total_steps = 0, settings.epochs * steps_per_epoch

    adamw = create_optimizer(task.network, task.parameters, task.head, settings)
    peak_learning_rates = [group["lr"] for group in adamw.param_groups]
    accelerator.free_memory()  # otherwise fp16 gradients are unscaled once per earlier optimizer
    optimizer = accelerator.prepare_optimizer(adamw, device_placement=False)
    monitor = LossMonitor(description, accelerator.device.type == "cuda", bool(accelerator.scaler))
    if "loop" in checkpoint.state:
        step, monitor.losses = _restore_state(
            checkpoint.state.pop("loop"), task, adamw, accelerator
        )
        logger.info("%s: resuming from step %d of %d", description, step, total_steps)

    with create_progress_bar(description, settings.epochs * len(rows), unit) as progress_bar:
        first_epoch, first_step = divmod(step, steps_per_epoch)
        progress_bar.update(first_epoch * len(rows) + first_step * step_starts.step)
        for epoch in range(settings.epochs):
            # Skipped epochs also draw their permutation, so that later ones are reproduced.
            batches = np.split(task.shuffle_rows(generator, rows), step_starts[1:])
            if epoch < first_epoch:
                continue
            task.network.train()
            for step_rows, inputs in _prefetch_steps(task, batches[step % steps_per_epoch :]):
                if checkpoint.is_due():
                    monitor.flush()
                    checkpoint.save(loop=_get_state(step, monitor.losses, task, adamw, accelerator))
                if rank := get_rank():  # distinct dropout masks, with no RNG state to save
                    torch.manual_seed(hash((seed, step, rank)))
                factor = compute_learning_rate_factor(step, total_steps, settings.warmup)
                for group, peak in zip(optimizer.param_groups, peak_learning_rates, strict=True):
                    group["lr"] = peak * factor
                step += 1
                loss = task.accumulate_gradients(inputs)
                gradient_norm = accelerator.clip_grad_norm_(task.parameters, settings.max_grad_norm)
                monitor.record_step(step, loss, gradient_norm)
                optimizer.step()
                optimizer.zero_grad()
                task.on_step_end(step / total_steps)
                if recent_losses := monitor.losses[-DISPLAYED_LOSS_STEPS:]:
                    mean_loss = sum(recent_losses) / len(recent_losses)
                    progress_bar.set_postfix_str(f"loss {mean_loss:.3f}", refresh=False)
                progress_bar.update(len(step_rows))
            monitor.flush()
            task.network.eval()
            yield monitor.losses
            monitor.losses = []


def _prefetch_steps(
    task: TrainingTask, batches: list[np.ndarray]
) -> Iterator[tuple[np.ndarray, Any]]:
    """Yield each step's rows and inputs, preparing the next step's inputs concurrently."""
    if task.prepare_step is None:
        yield from zip(batches, batches, strict=True)
        return
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(task.prepare_step, batches[0])
        for next_index, rows in enumerate(batches, start=1):
            inputs = future.result()
            if next_index < len(batches):
                future = executor.submit(task.prepare_step, batches[next_index])
            yield rows, inputs


def _get_state(
    step: int,
    losses: list[float],
    task: TrainingTask,
    adamw: torch.optim.AdamW,
    accelerator: Accelerator,
) -> dict[str, Any]:
    is_on_gpu = accelerator.device.type == "cuda"
    return {
        "step": step,
        "losses": losses,
        "weights": task.get_state(),
        "adamw": adamw.state_dict(),
        "scaler": accelerator.scaler and accelerator.scaler.state_dict(),
        "random": torch.get_rng_state(),
        "gpu_random": torch.cuda.get_rng_state() if is_on_gpu else None,
    }


def _restore_state(
    state: dict[str, Any], task: TrainingTask, adamw: torch.optim.AdamW, accelerator: Accelerator
) -> tuple[int, list[float]]:
    task.load_state(state["weights"])
    adamw.load_state_dict(state["adamw"])
    torch.set_rng_state(state["random"].cpu())
    # The checkpoint may come from a machine with another device or precision.
    if accelerator.scaler and state["scaler"]:
        accelerator.scaler.load_state_dict(state["scaler"])
    if accelerator.device.type == "cuda" and state["gpu_random"] is not None:
        torch.cuda.set_rng_state(state["gpu_random"].cpu())
    return state["step"], state["losses"]
