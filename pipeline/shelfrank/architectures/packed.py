"""The training forward pass over packed batches, on a transformers model's own parameters."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from shelfrank.architectures.adapter import FastPathAdapter
from shelfrank.architectures.concurrency import map_forward_passes
from shelfrank.architectures.frozen_cache import FrozenOutputCache
from shelfrank.architectures.network import CrossEncoder
from shelfrank.architectures.packing import PackedBatch, build_packed_batch, compute_layout
from shelfrank.architectures.token_store import TokenStore
from shelfrank.core.errors import TrainingError, format_sample_values
from shelfrank.core.logging import create_progress_bar

# On a CPU, the activations of a larger batch overflow the cache.
CPU_CACHE_BATCH_TOKENS, GPU_CACHE_BATCH_TOKENS = 1024, 16_384


class PackedCrossEncoder(CrossEncoder):
    """The forward pass of a family's fast path.

    Word embeddings that the store does not contain receive no gradient and no weight decay.
    Training a copy of the others gives the same weights without updating a 250,000-row table in
    every step; `update_word_embeddings` copies them back.
    """

    adapter: FastPathAdapter

    def __init__(self, adapter: FastPathAdapter, frozen_layers: int, store: TokenStore) -> None:
        super().__init__(adapter, frozen_layers, store)
        table = adapter.word_embeddings.weight.requires_grad_(False)
        is_used = np.zeros(len(table), bool)
        is_used[store.ids] = True
        self.used_token_ids = np.flatnonzero(is_used)
        self._word_index_by_id = np.where(is_used, np.cumsum(is_used) - 1, -1)
        self.used_embeddings = nn.Parameter(table[torch.from_numpy(is_used)], not frozen_layers)

    def get_trained_weights(self) -> dict[str, Tensor]:
        self.update_word_embeddings()
        table = self.adapter.word_embeddings.weight
        return {
            name: weight.detach()
            for name, weight in self.model.named_parameters()
            if (self.used_embeddings if weight is table else weight).requires_grad
        }

    @torch.no_grad()
    def update_word_embeddings(self) -> None:
        """Copy the trained word embeddings into the transformers model."""
        token_ids = torch.from_numpy(self.used_token_ids)
        self.adapter.word_embeddings.weight[token_ids] = self.used_embeddings

    def get_word_indices(self, token_ids: np.ndarray) -> np.ndarray:
        """Return the rows of `used_embeddings`. Raise TrainingError for an id that has none."""
        indices = self._word_index_by_id.take(token_ids, mode="clip")
        if (is_unknown := self.used_token_ids[indices] != token_ids).any():
            raise TrainingError(
                f"token ids {format_sample_values(np.unique(token_ids[is_unknown]))} do not occur "
                "in the training set, so this network has no embedding for them"
            )
        return indices

    def build_batch(self, rows: np.ndarray) -> PackedBatch:
        layout = compute_layout(self.store, rows, for_gpu=self.device.type == "cuda")
        word_indices = self.get_word_indices(self.store.ids[layout.store_indices])
        batch = build_packed_batch(layout, word_indices, self.device)
        if self.cache is not None:
            batch.frozen_output = self.cache.read_vectors(layout.store_indices, self.device)
        return batch

    @torch.no_grad()
    def cache_frozen_layers(self, directory: Path | None = None) -> None:
        """Compute the frozen layers once for all rows. A large cache is a file in `directory`."""
        if not self.frozen_layers:
            return
        cache = FrozenOutputCache.allocate(len(self.store.ids), self.adapter.hidden_size, directory)
        if cache is None:
            return
        is_on_gpu = self.device.type == "cuda"
        batch_tokens = GPU_CACHE_BATCH_TOKENS if is_on_gpu else CPU_CACHE_BATCH_TOKENS
        rows = self.store.lengths.argsort()
        batch_indices = self.store.lengths[rows].cumsum() // batch_tokens
        batches = np.split(rows, np.flatnonzero(np.diff(batch_indices)) + 1)

        def cache_batch(batch_rows: np.ndarray) -> int:
            batch = self.build_batch(batch_rows)
            is_token = batch.layout.is_token
            hidden = self._run_frozen_layers(batch, None)[torch.from_numpy(is_token)]
            cache.write_vectors(
                batch.layout.store_indices[is_token], hidden * self.adapter.float16_scale
            )
            return len(batch_rows)

        with create_progress_bar("frozen layers", len(rows)) as progress_bar:
            for row_count in map_forward_passes(cache_batch, batches, self.device):
                progress_bar.update(row_count)
        self.cache = cache

    def forward(self, batch: PackedBatch, perturbation: Tensor | None = None) -> Tensor:
        if batch.frozen_output is not None and perturbation is None:
            hidden = batch.frozen_output.float() / self.adapter.float16_scale
        else:
            hidden = self._run_frozen_layers(batch, perturbation)
        for index in range(self.frozen_layers, self.adapter.layer_count):
            hidden = self._run_layer(index, hidden, batch, self.training)
        logits = self.adapter.compute_logits(hidden, self.training)
        return logits.index_select(0, batch.inverse_order).float()

    def _run_frozen_layers(self, batch: PackedBatch, perturbation: Tensor | None) -> Tensor:
        """Run the embeddings and the frozen layers. Frozen modules have no dropout."""
        hidden = functional.embedding(batch.word_indices, self.used_embeddings)
        if perturbation is not None:
            hidden = hidden + perturbation
        hidden = self.adapter.embed_tokens(hidden, batch, self.training and not self.frozen_layers)
        for index in range(self.frozen_layers):
            hidden = self._run_layer(index, hidden, batch, use_dropout=False)
        return hidden

    def _run_layer(
        self, index: int, hidden: Tensor, batch: PackedBatch, use_dropout: bool
    ) -> Tensor:
        run_layer = self.adapter.run_layer
        if self.recompute_activations and torch.is_grad_enabled():
            return checkpoint(run_layer, index, hidden, batch, use_dropout, use_reentrant=False)
        return run_layer(index, hidden, batch, use_dropout)
