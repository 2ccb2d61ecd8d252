"""Supervised training of a network, with a hyperparameter grid search and early stopping."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from torch import Tensor

from shelfrank.titles.context import TrainingContext
from shelfrank.titles.metrics import compute_selection_scores
from shelfrank.titles.settings import NetworkSettings
from shelfrank.titles.task import Task
from shelfrank.training.loop import TrainingTask, train_epochs
from shelfrank.training.training_checkpoint import TrainingCheckpoint

MIN_BATCH_SIZE, MIN_STEPS_PER_EPOCH = 4, 16
MIN_EPOCH_COUNT, MIN_STEP_COUNT = 5, 600  # if `epochs` is None
HEAD_LEARNING_RATE = 2e-3
VALIDATION_BATCH_SIZE = 256


def plan_schedule(settings: NetworkSettings, row_count: int) -> tuple[int, int]:
    """Return the batch size and the maximum number of epochs for `row_count` training rows."""
    batch_size = min(settings.batch_size, max(MIN_BATCH_SIZE, row_count // MIN_STEPS_PER_EPOCH))
    required_epoch_count = math.ceil(MIN_STEP_COUNT / math.ceil(row_count / batch_size))
    return batch_size, settings.epochs or max(MIN_EPOCH_COUNT, required_epoch_count)


class FineTuning:
    """Networks take indices into `titles`: the training rows, followed by the validation rows."""

    def __init__(
        self,
        task: Task,
        context: TrainingContext,
        network_settings: NetworkSettings,
        head_learning_rate: float = HEAD_LEARNING_RATE,
    ) -> None:
        self.task, self.network_settings = task, network_settings
        self.training_checkpoint = TrainingCheckpoint(
            context.run_directory.checkpoint_directory, context.settings.save_every
        )
        validation_titles = task.tuning_titles.head(network_settings.validation_rows)
        self.titles = pd.concat([task.train, validation_titles])
        self.labels = torch.tensor(self.titles["label"].to_numpy())
        batch_size, epoch_count = plan_schedule(network_settings, len(task.train))
        self.train_settings = context.settings.to_train_settings(
            epochs=epoch_count, batch_size=batch_size, head_learning_rate=head_learning_rate
        )

    def search_hyperparameters(
        self,
        training_task: TrainingTask,
        compute_logits: Callable[[np.ndarray], Tensor],
        accelerator: Accelerator,
        seed: int,
    ) -> dict[str, Any]:
        """Run every trial, restore the best epoch's weights, and return its hyperparameters."""
        initial_weights, state = _copy_weights(training_task), self.training_checkpoint.state
        best = state.setdefault(
            "best", {"scores": (-np.inf,), "hyperparameters": {}, "weights": initial_weights}
        )
        grid = product(self.network_settings.learning_rate, self.network_settings.weight_decay)
        trials = [{"learning_rate": rate, "weight_decay": decay} for rate, decay in grid]
        for trial_index in range(state.get("trial_index", 0), len(trials)):
            if trial_index != state.get("trial_index"):
                state.update(
                    trial_index=trial_index, epoch=0, max_scores=[-np.inf] * 2, stale_epochs=0
                )
            training_task.load_state(initial_weights)
            for _ in self._train_epochs(training_task, trials[trial_index], accelerator, seed):
                state["epoch"] += 1
                with torch.no_grad(), accelerator.autocast():
                    scores = self._compute_validation_scores(compute_logits)
                if scores > best["scores"]:
                    best["scores"], best["weights"] = scores, _copy_weights(training_task)
                    best["hyperparameters"] = trials[trial_index] | {"epochs": state["epoch"]}
                # Macro-F1 can stay at zero for several epochs, so a higher likelihood counts too.
                max_scores = np.maximum(state["max_scores"], scores).tolist()
                has_improved = max_scores != state["max_scores"]
                state["stale_epochs"] = 0 if has_improved else state["stale_epochs"] + 1
                state["max_scores"] = max_scores
                if state["stale_epochs"] >= self.network_settings.patience:
                    break
        training_task.load_state(best["weights"])
        return best["hyperparameters"]

    def _train_epochs(
        self,
        training_task: TrainingTask,
        hyperparameters: dict[str, float],
        accelerator: Accelerator,
        seed: int,
    ) -> Iterator[list[float]]:
        settings = self.train_settings.model_copy(update=hyperparameters)
        return train_epochs(
            training_task,
            np.arange(len(self.task.train)),
            settings,
            accelerator,
            seed,
            f"learning rate {settings.learning_rate:g}",
            "title",
            self.training_checkpoint,
        )

    def _compute_validation_scores(
        self, compute_logits: Callable[[np.ndarray], Tensor]
    ) -> tuple[float, float]:
        indices = np.arange(len(self.task.train), len(self.titles))
        starts = range(0, len(indices), VALIDATION_BATCH_SIZE)
        logits = [compute_logits(indices[i : i + VALIDATION_BATCH_SIZE]) for i in starts]
        probabilities = torch.cat(logits).float().softmax(-1).cpu().numpy()
        labels = self.labels.numpy()[indices]
        return compute_selection_scores(labels, probabilities, self.task.positive_index)


def _copy_weights(training_task: TrainingTask) -> list[Tensor]:
    return [tensor.clone() for tensor in training_task.get_state()]
