"""The Text CNN (Kim 2014): convolutions over word pieces, max pooling and a projection.

A convolution is the sum of one matrix product for each offset in its window. So each distinct token
of a batch is multiplied once, a window only sums rows of the products, and no title is padded.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from shelfrank.architectures.dropout import apply_dropout
from shelfrank.titles.cnn.word_pieces import TokenIds
from shelfrank.titles.settings import CnnSettings

WEIGHTS_FILE = "cnn.safetensors"
EMBEDDING_STD = 0.1  # small, so that a token that training never updates has little effect
CPU_FILTER_CHUNK_SIZE = 256  # the allocator requests larger tables from the OS at every step
INFERENCE_BATCH_SIZE = 512


def drop_tokens(sequences: list[TokenIds], probability: float) -> list[TokenIds]:
    """Remove each token with `probability`. A sequence that would become empty stays whole."""
    if not probability:
        return sequences
    is_retained = iter((torch.rand(sum(map(len, sequences))) >= probability).tolist())
    return [
        tuple(token_id for token_id in sequence if next(is_retained)) or sequence
        for sequence in sequences
    ]


@dataclass
class WindowBatch:
    """The convolution windows of a batch, with the titles sorted by length."""

    token_ids: Tensor  # [distinct tokens]
    token_indices: Tensor  # [tokens, max kernel size]: each window, as indices into `token_ids`
    block_shapes: list[tuple[int, int]]  # (title count, length) of each run of equal lengths
    inverse_order: Tensor  # [titles]: restores the input order

    @classmethod
    def build(cls, sequences: list[TokenIds], window_size: int, device: torch.device) -> Self:
        """A window starts at every token, and holds padding beyond the end of its title."""
        lengths = np.array([len(sequence) for sequence in sequences])
        order, padding = np.argsort(lengths, kind="stable"), (0,) * (window_size - 1)
        padded = [token_id for index in order for token_id in (*sequences[index], *padding)]
        token_ids, inverse = np.unique(padded, return_inverse=True)
        title_indices = np.repeat(np.arange(len(order)), lengths[order])
        window_starts = np.arange(lengths.sum()) + title_indices * len(padding)
        block_lengths, title_counts = np.unique(lengths, return_counts=True)
        return cls(
            torch.from_numpy(token_ids).to(device),
            torch.from_numpy(inverse[window_starts[:, None] + np.arange(window_size)]).to(device),
            list(zip(title_counts, block_lengths, strict=True)),
            torch.from_numpy(np.argsort(order)).to(device),
        )


class _MaxPoolWindowSums(torch.autograd.Function):
    """[titles, filters] maxima of the window sums. Only the argmax windows get a gradient."""

    @staticmethod
    def forward(
        ctx: Any, products: Tensor, row_indices: Tensor, block_shapes: list[tuple[int, int]]
    ) -> Tensor:
        sums = functional.embedding_bag(row_indices, products.detach(), mode="sum")
        maxima, argmax_windows, start = [], [], 0
        for title_count, length in block_shapes:
            end = start + title_count * length
            # Pooling a channels-last image is vectorized; `max(dim)` is not.
            image = sums[start:end].view(title_count, length, 1, -1).permute(0, 3, 1, 2)
            values, positions = functional.max_pool2d_with_indices(image, (length, 1))
            title_starts = torch.arange(start, end, length, device=products.device)
            maxima.append(values.flatten(1))
            argmax_windows.append(positions.flatten(1) + title_starts[:, None])
            start = end
        ctx.save_for_backward(row_indices, torch.cat(argmax_windows))
        ctx.products_shape = products.shape
        return torch.cat(maxima)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> Any:
        row_indices, argmax_windows = ctx.saved_tensors
        products_gradient = output_gradient.new_zeros(ctx.products_shape)
        for offset_indices in row_indices.T.contiguous():
            products_gradient.scatter_add_(0, offset_indices.take(argmax_windows), output_gradient)
        return products_gradient, None, None


class TextCNN(nn.Module):
    """The names of the parameters are the keys of `cnn.safetensors`."""

    def __init__(
        self,
        vocabulary_size: int,
        embedding_size: int,
        kernel_sizes: list[int],
        filter_count: int,
        output_size: int,
    ) -> None:
        super().__init__()
        self.embeddings = nn.Embedding(vocabulary_size, embedding_size, padding_idx=0, sparse=True)
        self.embeddings.weight.data *= EMBEDDING_STD
        self.kernels = nn.ModuleList(
            nn.Linear(embedding_size, size * filter_count, bias=False) for size in kernel_sizes
        )
        self.bias = nn.Parameter(torch.zeros(len(kernel_sizes), filter_count))
        self.projection = nn.Linear(len(kernel_sizes) * filter_count, output_size)
        self.filter_count, self.kernel_sizes = filter_count, kernel_sizes
        self._gradient_buffer: Tensor | None = None

    @classmethod
    def from_settings(cls, vocabulary_size: int, settings: CnnSettings) -> Self:
        return cls(
            vocabulary_size,
            settings.piece_dimensions,
            settings.kernels,
            settings.filters,
            settings.dimensions,
        )

    def build_batch(self, sequences: list[TokenIds]) -> WindowBatch:
        return WindowBatch.build(sequences, max(self.kernel_sizes), self.bias.device)

    def forward(self, batch: WindowBatch, dropout_probability: float = 0.0) -> Tensor:
        """Return [titles, output_size]. Dropout applies to the pooled filters."""
        embedded, pooled = self._embed_tokens(batch.token_ids), []
        chunk_size = self.filter_count if embedded.is_cuda else CPU_FILTER_CHUNK_SIZE
        for kernel_size, kernel in zip(self.kernel_sizes, self.kernels, strict=True):
            offsets = torch.arange(kernel_size, device=embedded.device)
            row_indices = batch.token_indices[:, :kernel_size] * kernel_size + offsets
            weights = kernel.get_parameter("weight").view(kernel_size, self.filter_count, -1)
            for weight in weights.split(chunk_size, dim=1):
                products = functional.linear(embedded, weight.flatten(0, 1)).float()
                products = products.view(-1, weight.shape[1])  # [tokens * kernel_size, filters]
                pooled.append(_MaxPoolWindowSums.apply(products, row_indices, batch.block_shapes))
        hidden = (torch.cat(pooled, 1) + self.bias.flatten()).relu()
        return self.projection(apply_dropout(hidden, dropout_probability))[batch.inverse_order]

    @torch.no_grad()
    def embed_sequences(self, sequences: list[TokenIds]) -> Tensor:
        """Return [sequences, output_size], without dropout or gradients."""
        starts = range(0, len(sequences), INFERENCE_BATCH_SIZE)
        batches = (self.build_batch(sequences[i : i + INFERENCE_BATCH_SIZE]) for i in starts)
        return torch.cat([self(batch) for batch in batches])

    def _embed_tokens(self, token_ids: Tensor) -> Tensor:
        """Sparse gradients accumulate in one reused dense buffer, which avoids page faults."""
        embedded, weight = self.embeddings(token_ids), self.embeddings.weight
        if embedded.requires_grad and weight.grad is None:
            if self._gradient_buffer is None or self._gradient_buffer.device != weight.device:
                self._gradient_buffer = torch.empty_like(weight)
            weight.grad = self._gradient_buffer.zero_()
        return embedded

    def save(self, directory: Path) -> None:
        weights = {name: tensor.cpu() for name, tensor in self.state_dict().items()}
        save_file(weights, directory / WEIGHTS_FILE)

    @classmethod
    def load(cls, directory: Path) -> Self:
        weights = load_file(directory / WEIGHTS_FILE)
        kernel_count, filter_count = weights["bias"].shape
        vocabulary_size, embedding_size = weights["embeddings.weight"].shape
        sizes = [len(weights[f"kernels.{i}.weight"]) // filter_count for i in range(kernel_count)]
        output_size = len(weights["projection.bias"])
        network = cls(vocabulary_size, embedding_size, sizes, filter_count, output_size)
        network.load_state_dict(weights)
        return network
