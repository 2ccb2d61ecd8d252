"""The training forward pass of a GenericAdapter: one call of the transformers model per block."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from shelfrank.architectures.dropout import ADDED_DROPOUT_PROBABILITY, apply_dropout
from shelfrank.architectures.generic import PROBE_ROWS, GenericAdapter
from shelfrank.architectures.network import CrossEncoder
from shelfrank.architectures.packing import PackedBatch, build_packed_batch, compute_layout
from shelfrank.architectures.token_store import TokenStore
from shelfrank.core.logging import logger


class GenericCrossEncoder(CrossEncoder):
    """Trains the whole word embedding table, and recomputes the frozen layers in every step.

    With `requires_dropout`, a model without any dropout, such as Llama, gets dropout on its
    word embeddings and on its classifier's input. R-Drop's passes are otherwise identical.
    """

    adapter: GenericAdapter
    may_have_unused_parameters = True

    def __init__(
        self, adapter: GenericAdapter, frozen_layers: int, store: TokenStore, requires_dropout: bool
    ) -> None:
        super().__init__(adapter, frozen_layers, store)
        self._is_padded = adapter.supports_padding
        # An encoder-decoder has several modules that share the table.
        table = adapter.word_embeddings.weight
        self._embedding_modules = [
            module for module in self.model.modules() if getattr(module, "weight", None) is table
        ]
        self._frozen_modules = [module for module in self.model.modules() if _is_frozen(module)]
        self._is_length_first = self._probe_embedding_shape()[0] != PROBE_ROWS  # as in XLNet
        self.added_dropout_probability = 0.0
        if requires_dropout and not self._has_dropout():
            self.added_dropout_probability = ADDED_DROPOUT_PROBABILITY
            logger.info(
                "the model has no dropout, which rdrop requires; adding dropout of %g to its word "
                "embeddings and its classifier's input",
                ADDED_DROPOUT_PROBABILITY,
            )

    def train(self, mode: bool = True) -> Self:
        """Frozen modules have no dropout."""
        super().train(mode)
        for module in self._frozen_modules:
            module.eval()
        return self

    def build_batch(self, rows: np.ndarray) -> PackedBatch:
        layout = compute_layout(self.store, rows, self.device.type == "cuda", self._is_padded)
        return build_packed_batch(layout, self.store.ids[layout.store_indices], self.device)

    def forward(self, batch: PackedBatch, perturbation: Tensor | None = None) -> Tensor:
        model = self.model
        can_recompute = model.supports_gradient_checkpointing
        if self.recompute_activations and can_recompute and not model.is_activation_checkpointing:
            model.activation_checkpointing_enable({"use_reentrant": False})
        dropout_probability = self.added_dropout_probability * self.training

        def apply_input_dropout(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
            return apply_dropout(inputs[0], dropout_probability)

        logits, stop = [], 0
        for block in batch.blocks:
            shape = (block.row_count, block.length)
            start, stop = stop, stop + block.row_count * block.length
            ids, types = (
                v[start:stop].view(shape) for v in (batch.word_indices, batch.token_types)
            )
            is_token = None if block.padding_bias is None else block.padding_bias.view(shape) == 0
            offsets = None if perturbation is None else perturbation[start:stop].view(*shape, -1)
            transform = partial(self._perturb_vectors, offsets, dropout_probability)
            with (
                self._transform_word_vectors(transform),
                self.adapter.classifier.register_forward_pre_hook(apply_input_dropout),
            ):
                token_types = types if self.store.product_token_type else None
                logits.append(self.adapter.run_model(ids, token_types, is_token))
        return torch.cat(logits).index_select(0, batch.inverse_order).float()

    def _perturb_vectors(
        self, offsets: Tensor | None, dropout_probability: float, vectors: Tensor
    ) -> Tensor:
        if offsets is not None:
            if self._is_length_first:
                offsets = offsets.transpose(0, 1)
            # Longformer and BigBird pad the ids to a multiple of their window.
            offsets = functional.pad(offsets, (0, 0, 0, vectors.shape[1] - offsets.shape[1]))
            vectors = vectors + offsets
        return apply_dropout(vectors, dropout_probability)

    @contextmanager
    def _transform_word_vectors(self, transform: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Apply `transform` to the first lookup in the word embeddings, which is of `input_ids`.

        Passing `inputs_embeds` instead would hide the ids, from which models derive positions and
        the token to classify.
        """
        with ExitStack() as hooks:

            def transform_once(_module: nn.Module, _inputs: Any, vectors: Tensor) -> Tensor:
                hooks.close()
                return transform(vectors)

            for module in self._embedding_modules:
                hooks.enter_context(module.register_forward_hook(transform_once))
            yield

    @torch.no_grad()
    def _probe_embedding_shape(self) -> torch.Size:
        shapes = []

        def record_shape(vectors: Tensor) -> Tensor:
            shapes.append(vectors.shape)
            return vectors

        with self._transform_word_vectors(record_shape):
            self.adapter.run_probe()
        return shapes[0]

    @torch.no_grad()
    def _has_dropout(self) -> bool:
        with torch.random.fork_rng(devices=[]):
            return not torch.equal(*(self.adapter.run_probe(use_dropout=True) for _ in range(2)))


def _is_frozen(module: nn.Module) -> bool:
    return {parameter.requires_grad for parameter in module.parameters()} == {False}
