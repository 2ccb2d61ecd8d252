"""Batches with little padding.

The linear layers process all tokens of a batch as one flat array. Rows of similar length form a
block that is padded to a common length, and only attention operates on blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from shelfrank.architectures.token_store import TokenStore

GPU_LENGTH_MULTIPLE = 8  # the alignment that memory-efficient attention requires of its bias
# On a GPU, another block costs kernel launches in every layer. It must save this many padding
# tokens, or let twice as many tokens use flash attention.
GPU_MIN_SAVED_TOKENS = 1024
CPU_MIN_SAVED_TOKENS = 12  # a block's operator calls take as long as this many tokens


@dataclass
class Block:
    row_count: int
    length: int
    padding_bias: Tensor | None  # [rows, 1, 1, length]: -inf at padding; None without padding


@dataclass
class BatchLayout:
    """The arrangement of a batch's tokens, computed on the host. Rows are in block order."""

    order: np.ndarray  # [rows]: indices into the requested rows
    padded_lengths: np.ndarray  # [rows], ascending
    block_boundaries: list[int]  # each block's first row, followed by the row count
    positions: np.ndarray  # [tokens]: 0 at padding
    token_types: np.ndarray  # [tokens]
    store_indices: np.ndarray  # [tokens]: into TokenStore.ids; padding repeats the first token
    is_token: np.ndarray  # [tokens]: False at padding


@dataclass
class PackedBatch:
    """The inputs of a forward pass, on the model's device."""

    layout: BatchLayout
    blocks: list[Block]  # in ascending order of length
    word_indices: Tensor  # [tokens]: rows of the trained embedding table
    positions: Tensor  # [tokens]
    token_types: Tensor  # [tokens]
    row_starts: Tensor  # [rows]: the index of each row's first token, in block order
    row_lengths: Tensor  # [rows]: without padding, in block order
    inverse_order: Tensor  # [rows]: restores the requested order from block order
    frozen_output: Tensor | None = None  # [tokens, hidden], if the frozen layers are cached

    def split_blocks(self, values: Tensor) -> list[Tensor]:
        """Map [tokens, ...] to one view [rows, length, ...] per block."""
        sizes = [block.row_count * block.length for block in self.blocks]
        # The backward pass of `split` copies the gradient even if there is one part.
        parts = values.split(sizes) if len(sizes) > 1 else [values]
        return [
            part.unflatten(0, (block.row_count, block.length))
            for part, block in zip(parts, self.blocks, strict=True)
        ]

    def pad_rows(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Map [tokens, width] to [rows, longest length, width] and is_token [rows, longest length].

        The values at padding are those of other tokens.
        """
        offsets = torch.arange(self.blocks[-1].length, device=values.device)
        if len(self.blocks) > 1:
            values = values.index_select(0, (self.row_starts[:, None] + offsets).flatten())
        return values.unflatten(0, (-1, len(offsets))), offsets < self.row_lengths[:, None]


def compute_layout(
    store: TokenStore, rows: np.ndarray, for_gpu: bool, is_padded: bool = True
) -> BatchLayout:
    """Sort `rows` of `store` by length and assign their tokens to blocks.

    Unless `is_padded`, each distinct length has its own block.
    """
    order = np.argsort(store.lengths[rows], kind="stable")
    sorted_rows = rows[order]
    lengths = store.lengths[sorted_rows]
    if not is_padded:
        padded = lengths
    elif for_gpu:
        aligned = -(-lengths // GPU_LENGTH_MULTIPLE) * GPU_LENGTH_MULTIPLE
        padded = _merge_blocks(aligned, GPU_MIN_SAVED_TOKENS)
    else:
        padded = _merge_blocks(lengths, CPU_MIN_SAVED_TOKENS)
    boundaries = {0, len(rows), *(np.flatnonzero(np.diff(padded)) + 1).tolist()}
    # The longest rows form their own block, without a bias, if they have no padding.
    full_row_count = int((lengths == padded[-1]).sum())
    if for_gpu and full_row_count * padded[-1] >= 2 * GPU_MIN_SAVED_TOKENS:
        boundaries.add(len(rows) - full_row_count)

    positions = np.arange(padded.sum()) - np.repeat(np.cumsum(padded) - padded, padded)
    is_token = positions < np.repeat(lengths, padded)
    positions *= is_token
    is_product = positions >= np.repeat(store.query_lengths[sorted_rows], padded)
    store_indices = np.repeat(store.starts[sorted_rows], padded) + positions
    token_types = is_product * store.product_token_type
    return BatchLayout(
        order, padded, sorted(boundaries), positions, token_types, store_indices, is_token
    )


def build_packed_batch(
    layout: BatchLayout, word_indices: np.ndarray, device: torch.device
) -> PackedBatch:
    """Copy `layout` and `word_indices` [tokens] to `device` in one transfer."""
    padded = layout.padded_lengths
    row_starts = np.cumsum(padded) - padded
    arrays = (layout.is_token, word_indices, layout.positions, layout.token_types, row_starts)
    row_lengths = np.add.reduceat(layout.is_token, row_starts, dtype=np.int64)
    is_token, *inputs = copy_indices([*arrays, row_lengths, np.argsort(layout.order)], device)
    padding_bias = is_token.float().log()

    blocks = []
    for start, stop in pairwise(layout.block_boundaries):
        row_count, length = stop - start, int(padded[start])
        span = slice(row_starts[start], row_starts[start] + row_count * length)
        bias = None if layout.is_token[span].all() else padding_bias[span].view(row_count, 1, 1, -1)
        blocks.append(Block(row_count, length, bias))
    return PackedBatch(layout, blocks, *inputs)


def copy_to_device(values: Tensor, device: torch.device) -> Tensor:
    """Copy a host tensor without waiting for the kernels that are queued on `device`."""
    if device.type != "cuda":
        return values
    with torch.cuda.device(device):  # a new thread would otherwise create a context on GPU 0
        return values.pin_memory().to(device, non_blocking=True)


def copy_indices(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Copy one-dimensional integer `arrays` to `device` as int64, in one transfer."""
    joined = copy_to_device(torch.from_numpy(np.concatenate(arrays, dtype=np.int64)), device)
    return list(joined.split([len(array) for array in arrays]))


def _merge_blocks(padded: np.ndarray, min_saved_tokens: int) -> np.ndarray:
    """Pad ascending lengths to a few values, splitting recursively where that saves the most."""
    saved_tokens = np.arange(1, len(padded) + 1) * (padded[-1] - padded)
    if saved_tokens.max() < min_saved_tokens:
        return np.full_like(padded, padded[-1])
    parts = np.split(padded, [saved_tokens.argmax() + 1])
    return np.concatenate([_merge_blocks(part, min_saved_tokens) for part in parts])
