"""AdamW's parameter groups and its learning rate schedule."""

from collections.abc import Sequence

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from shelfrank.config.training import TrainSettings


def create_optimizer(
    network: nn.Module,
    parameters: Sequence[nn.Parameter],
    head_parameters: Sequence[nn.Parameter],
    settings: TrainSettings,
) -> torch.optim.AdamW:
    """Return AdamW at the peak learning rates. Only the weights of linear layers decay."""
    head = set(head_parameters)
    linear_types = (nn.Linear, Conv1D)  # GPT-2 stores its linear layers as Conv1D
    decayed = {module.weight for module in network.modules() if isinstance(module, linear_types)}
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in parameters:
        learning_rate = settings.head_learning_rate if parameter in head else settings.learning_rate
        weight_decay = settings.weight_decay if parameter in decayed else 0.0
        groups.setdefault((learning_rate, weight_decay), []).append(parameter)
    return torch.optim.AdamW(
        [
            {"params": group, "lr": learning_rate, "weight_decay": weight_decay}
            for (learning_rate, weight_decay), group in groups.items()
        ],
        fused=True,
    )


def compute_learning_rate_factor(step: int, total_steps: int, warmup: float) -> float:
    """Return the factor of a linear warmup and a linear decay. It is positive at every step."""
    warmup_steps = int(warmup * total_steps)
    return min((step + 1) / (warmup_steps + 1), (total_steps - step) / (total_steps - warmup_steps))
