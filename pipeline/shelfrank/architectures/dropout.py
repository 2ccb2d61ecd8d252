"""Dropout with a fast random mask on the CPU."""

import torch
from torch import Tensor
from torch.nn import functional

INT16_RANGE = 2**16
ADDED_DROPOUT_PROBABILITY = 0.1  # for R-Drop, in a model that has no dropout


def apply_dropout(values: Tensor, probability: float) -> Tensor:
    """Zero each value with `probability` (rounded to a multiple of 2**-16) and rescale the rest."""
    if not probability:
        return values
    if values.is_cuda:
        return functional.dropout(values, probability)
    # torch draws one number per value, on one thread. Here one 64-bit draw masks four values.
    count = values.numel()
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
    threshold = round(probability * INT16_RANGE)
    mask = draws.view(torch.int16)[:count].view(values.shape) >= threshold - INT16_RANGE // 2
    scale = INT16_RANGE / (INT16_RANGE - threshold)
    factors = mask.view(torch.uint8).to(values.dtype)
    if values.dtype == torch.float32:
        return values * factors.mul_(scale)
    return values * factors * scale  # rounding `scale` to bfloat16 would bias every value
