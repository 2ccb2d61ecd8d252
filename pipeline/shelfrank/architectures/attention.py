"""Scaled dot-product attention with the fastest kernel for the device."""

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from shelfrank.architectures.dropout import apply_dropout

# cuDNN is excluded: it builds a plan for each input shape, and block shapes vary between steps.
BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
MASKED_SCORE = -10_000.0  # excludes a key from attention; representable in float16


def compute_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    scale: float,
    dropout_probability: float,
) -> Tensor:
    """Return the context [rows, heads, queries, head size]. Flash attention requires no `bias`."""
    if query.is_cuda or not dropout_probability:
        with sdpa_kernel(BACKENDS):
            return functional.scaled_dot_product_attention(
                query, key, value, bias, dropout_probability, scale=scale
            )
    # With dropout, torch's CPU attention falls back to float32 and a slow random mask. The heads
    # are the outer dimension, as in `split_heads`, so that flattening copies nothing.
    row_count, head_count = query.shape[:2]
    query, key, value = (part.transpose(0, 1).flatten(0, 1) for part in (query, key, value))
    if bias is None:
        scores = (query * scale) @ key.mT
    else:
        bias = bias.expand(row_count, head_count, -1, -1).transpose(0, 1).flatten(0, 1)
        scores = torch.baddbmm(bias, query, key.mT, alpha=scale)
    context = apply_dropout(scores.softmax(-1), dropout_probability) @ value
    return context.unflatten(0, (head_count, row_count)).transpose(0, 1)


def split_heads(values: Tensor, head_count: int, head_size: int) -> list[Tensor]:
    """Map [rows, length, n * hidden] to n tensors [rows, heads, length, head size]."""
    values = values.unflatten(2, (-1, head_count, head_size))
    if values.is_cuda:  # the fused kernels accept strided inputs
        return [part.transpose(1, 2) for part in values.unbind(2)]
    return [part.transpose(0, 1) for part in values.permute(2, 3, 0, 1, 4).contiguous()]


def merge_heads(contexts: list[Tensor]) -> Tensor:
    """Map each block's context [rows, heads, length, head size] to one [tokens, hidden]."""
    parts = [context.transpose(1, 2).flatten(2).flatten(0, 1) for context in contexts]
    return torch.cat(parts) if len(parts) > 1 else parts[0]
