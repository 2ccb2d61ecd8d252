"""Fine-tuning a transformer classifier on a TrainingSet."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.architectures.registry import create_network
from shelfrank.config.training import TrainSettings
from shelfrank.core.logging import logger
from shelfrank.core.types import Device
from shelfrank.training.devices import create_accelerator, release_device_memory
from shelfrank.training.distributed import has_workers, reduce_minimum, send_command
from shelfrank.training.gradients import GradientAccumulator
from shelfrank.training.head_init import initialize_head
from shelfrank.training.loop import TrainingTask, train_epochs
from shelfrank.training.losses import create_loss
from shelfrank.training.memory import find_micro_batch_size
from shelfrank.training.sampling import shuffle_lists
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet
from shelfrank.training.validation import ValidationMonitor

# Increment when the same data, settings and pretrained weights produce different trained weights.
TRAINING_VERSION = 4


class Trainer:
    """Trains a model on subsets of one training set, each time from the same initial weights.

    Under `accelerate launch` the workers mirror the most recently created Trainer.

    Args:
        adapter: The model, which is modified in place.
        training_set: All rows that are trained on or scored.
        settings: The optimizer, the batch size and the loss.
        frozen_layers: The number of lower layers to freeze.
        device: The training device.
        use_cache: Whether to compute the frozen layers once. It saves time if rows are reused.
        cache_directory: The location of a large cache; the temporary directory by default.

    Raises:
        SettingsError: The device or its mixed precision is unavailable.
        TrainingError: A token id has no embedding, or a mini-batch does not fit on the GPU.
    """

    def __init__(
        self,
        adapter: ArchitectureAdapter,
        training_set: TrainingSet,
        settings: TrainSettings,
        frozen_layers: int,
        device: Device,
        *,
        use_cache: bool = True,
        cache_directory: Path | None = None,
    ) -> None:
        self.training_set, self.settings = training_set, settings
        self.validation_losses: list[list[float]] = []  # [step, loss] of the latest `fit`
        self.accelerator = accelerator = create_accelerator(device, settings.mixed_precision)
        self.network = network = create_network(
            adapter, frozen_layers, training_set.tokens, requires_dropout=settings.rdrop
        )
        if has_workers():
            self._create_on_workers(use_cache)
        self._initial_weights = [
            parameter.detach().clone() for parameter in network.list_trainable_parameters()
        ]
        network.to(accelerator.device)
        if use_cache and not settings.fgm:  # FGM backpropagates through the frozen layers
            with accelerator.autocast():
                network.cache_frozen_layers(cache_directory)

        # From all folds: the class weights do not change the optimal probabilities.
        frequencies = training_set.compute_class_frequencies(adapter.classifier.out_features)
        loss = create_loss(settings, frequencies, training_set.gains)
        size = 1  # larger micro-batches are not faster on a CPU
        if accelerator.device.type == "cuda":
            size = find_micro_batch_size(network, settings, loss.pass_count, accelerator)
            logger.info(
                "%d of %d mini-batches per forward pass%s",
                *(size, settings.accumulation),
                ", with activation checkpointing" * network.recompute_activations,
            )
        network.eval()
        self.accumulator = GradientAccumulator(
            network, training_set, loss, settings, accelerator, reduce_minimum(size)
        )

    def fit(
        self,
        rows: np.ndarray,
        seed: int,
        description: str,
        checkpoint: TrainingCheckpoint | None = None,
        validation_rows: np.ndarray | None = None,
    ) -> list[float]:
        """Reset the weights, initialize the head and train on `rows`.

        Args:
            rows: Indices into the training set.
            seed: Determines the order of the rows and the dropout masks.
            description: The label of the progress bar and of messages.
            checkpoint: Saves the training state periodically, and provides it for resuming.
            validation_rows: Held-out rows, whose losses are stored in `validation_losses`.

        Returns:
            The loss of each optimizer step.

        Raises:
            TrainingError: The loss or its gradient is not finite.
        """
        checkpoint = checkpoint or TrainingCheckpoint()
        self.reset_weights()
        torch.manual_seed(seed)
        with self.accelerator.autocast():
            initialize_head(self.network, self.training_set, rows)
        head = [parameter.detach() for parameter in self.network.adapter.list_head_parameters()]
        send_command("fit", rows=rows, seed=seed, head=head, state=checkpoint.state)
        task = self.create_task()
        self.validation_losses = checkpoint.state.setdefault("validation_losses", [])
        if validation_rows is not None and len(validation_rows):
            step_rows = self.settings.batch_size * self.settings.accumulation
            monitor = ValidationMonitor(
                self.network,
                self.training_set,
                validation_rows,
                self.settings.epochs * math.ceil(len(rows) / step_rows),
                self.validation_losses,
                self.accelerator.autocast,
            )
            task.on_step_end = monitor.record_if_due
            if not self.validation_losses:
                monitor.record_if_due(0)
        return self.run_epochs(rows, seed, description, checkpoint, task)

    def run_epochs(
        self,
        rows: np.ndarray,
        seed: int,
        description: str,
        checkpoint: TrainingCheckpoint,
        task: TrainingTask | None = None,
    ) -> list[float]:
        """Train from the current weights. This is the part of `fit` that every process runs."""
        task, settings, accelerator = task or self.create_task(), self.settings, self.accelerator
        losses: list[float] = checkpoint.state.setdefault("earlier_losses", [])
        for epoch_losses in train_epochs(
            task, rows, settings, accelerator, seed, description, "pair", checkpoint
        ):
            losses += epoch_losses
        self.network.update_word_embeddings()
        return losses

    def create_task(self) -> TrainingTask:
        """Return the task, for a single-process caller that runs `train_epochs` itself."""
        task = TrainingTask(
            self.network,
            self.network.list_trainable_parameters(),
            self.accumulator.accumulate_gradients,
            head=self.network.adapter.list_head_parameters(),
            prepare_step=self.accumulator.build_micro_batches,
        )
        if self.settings.listwise_weight:
            group_ids = self.training_set.group_ids
            task.shuffle_rows = partial(shuffle_lists, group_ids, self.settings.list_size)
        return task

    def compute_logits(self, rows: np.ndarray) -> Tensor:
        """Return the logits [rows, classes] of `rows` of the training set."""
        return self.network(self.network.build_batch(rows))

    @torch.no_grad()
    def reset_weights(self) -> None:
        """Restore the weights that the model had when this Trainer was created."""
        parameters = self.network.list_trainable_parameters()
        for parameter, initial in zip(parameters, self._initial_weights, strict=True):
            parameter.copy_(initial)

    def release(self) -> None:
        """Free the GPU memory and the cache of all processes. The model moves to the CPU."""
        send_command("release")
        del self.accumulator, self._initial_weights
        self.network.cpu().cache = None
        self.accelerator.free_memory()
        release_device_memory()

    def _create_on_workers(self, use_cache: bool) -> None:
        data, tokens, model = self.training_set, self.training_set.tokens, self.network.model
        precision = self.accelerator.mixed_precision.replace("no", "fp32")
        send_command(
            "create",
            config=model.config.to_dict(),
            weights=model.state_dict(),
            tokens=[tokens.ids, tokens.offsets, tokens.query_lengths, tokens.product_token_type],
            row_arrays=[data.targets, data.weights, data.group_ids, data.gains],
            settings=self.settings.model_dump() | {"mixed_precision": precision},
            frozen_layers=self.network.frozen_layers,
            device=self.accelerator.device.type,
            use_cache=use_cache,
        )
