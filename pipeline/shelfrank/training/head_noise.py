"""Restoring the rank of a reranker's head before it is trained on several classes.

A reranker is trained for one score, so its pooler's output is close to one-dimensional, and a
classifier that is derived from it has rank one. That is a saddle point: gradient descent needs
hundreds of steps to find each further direction, and each fold finds different ones, which cancel
when the folds are averaged. A fixed random matrix gives every fold the same directions at once.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from shelfrank.architectures.adapter import ArchitectureAdapter

ROW_NORM = 2.0
MAX_OUTPUT_STD = 0.5  # of the change in a layer's outputs; it applies to inputs with a large scale


@torch.no_grad()
def add_head_noise(
    adapter: ArchitectureAdapter, run_sample: Callable[[], object], scale: float
) -> None:
    """Add noise times `scale` to each linear layer of the head.

    `run_sample` runs the model on a sample of rows. The noise is orthogonal to the mean and the
    first principal component of each layer's input, which carry the reranker's score.
    """
    layers = [
        module
        for name, module in adapter.model.named_modules()
        if isinstance(module, nn.Linear) and adapter.head_paths.contains_weight(f"{name}.weight")
    ]
    generator = torch.Generator().manual_seed(0)
    for layer in sorted(layers, key=lambda layer: layer is adapter.classifier):
        if inputs := _record_inputs(layer, run_sample):
            noise = _sample_noise(torch.cat(inputs), layer.out_features, generator)
            layer.weight += scale * noise.to(layer.weight)


def _record_inputs(layer: nn.Linear, run_sample: Callable[[], object]) -> list[Tensor]:
    inputs: list[Tensor] = []
    with layer.register_forward_pre_hook(lambda _, args: inputs.append(args[0].flatten(0, -2))):
        run_sample()
    return inputs


def _sample_noise(inputs: Tensor, row_count: int, generator: torch.Generator) -> Tensor:
    inputs, width = inputs.cpu().double(), inputs.shape[1]  # autocast does not apply to float64
    mean = inputs.mean(0)
    component = torch.linalg.svd(inputs - mean, full_matrices=False).Vh[0]
    basis = torch.linalg.qr(torch.stack([mean, component], dim=1)).Q
    noise = torch.randn(row_count, width, generator=generator).double()
    noise = (noise - noise @ basis @ basis.T) * ROW_NORM / math.sqrt(width)
    output_std = (inputs @ noise.T).square().mean().sqrt()
    return noise * (MAX_OUTPUT_STD / output_std).clamp(max=1)
