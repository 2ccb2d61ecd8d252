"""Running a checkpoint with transformers' own forward pass, for calibration and parity checks."""

import numpy as np
import torch
from torch import nn

from shelfrank.architectures.adapter import ArchitectureAdapter, FastPathAdapter
from shelfrank.core.numerics import softmax
from shelfrank.graph.quantization import ActivationRange
from shelfrank.runtime.backend import group_by_length
from shelfrank.tokenization.template import PairTemplate
from shelfrank.tokenization.token_array import TokenArray

BATCH_TOKENS = 2048


@torch.no_grad()
def compute_reference_probabilities(
    adapter: ArchitectureAdapter, template: PairTemplate, rows: TokenArray
) -> np.ndarray:
    """Return the probabilities [rows, classes], from batches without padding."""
    device = adapter.model.device
    probabilities = np.empty((len(rows), adapter.classifier.out_features))
    for batch in group_by_length(rows.lengths, BATCH_TOKENS):
        ids = rows.pad(batch.rows, batch.length).astype(np.int64)
        types = torch.tensor(template.get_token_types(ids), device=device)
        logits = adapter.run_model(
            torch.tensor(ids, device=device), types if template.product_segment else None
        )
        probabilities[batch.rows] = softmax(logits.double().cpu().numpy())
    return probabilities


def calibrate_activations(
    adapter: FastPathAdapter, template: PairTemplate, rows: TokenArray
) -> dict[nn.Module, ActivationRange]:
    """Return the input range over `rows` of each layer to quantize."""
    ranges: dict[nn.Module, ActivationRange] = {}

    def update_range(module: nn.Module, inputs: tuple[torch.Tensor]) -> None:
        values = inputs[0].flatten(0, 1).cpu().numpy()
        input_range = ranges.setdefault(module, ActivationRange(values[0], values[0]))
        input_range.minimum = np.minimum(input_range.minimum, values.min(axis=0))
        input_range.maximum = np.maximum(input_range.maximum, values.max(axis=0))

    linears = adapter.list_quantized_layers()
    hooks = [linear.register_forward_pre_hook(update_range) for linear in linears]
    try:
        compute_reference_probabilities(adapter, template, rows)
    finally:
        for hook in hooks:
            hook.remove()
    return ranges
