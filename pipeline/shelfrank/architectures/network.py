"""The interface between a Trainer and the forward pass that it trains."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.architectures.frozen_cache import FrozenOutputCache
from shelfrank.architectures.packing import PackedBatch
from shelfrank.architectures.token_store import TokenStore
from shelfrank.core.errors import TrainingError


class CrossEncoder(nn.Module, ABC):
    """A classifier of the rows of a TokenStore, on a transformers model's own parameters."""

    may_have_unused_parameters: ClassVar[bool] = False  # trainable, but without a gradient

    def __init__(self, adapter: ArchitectureAdapter, frozen_layers: int, store: TokenStore) -> None:
        super().__init__()
        self.frozen_layers, self.store = frozen_layers, store
        self.adapter, self.model = adapter, adapter.model
        self.cache: FrozenOutputCache | None = None
        self.recompute_activations = False  # in the backward pass, instead of storing them
        if store.ids.max() >= (vocabulary_size := len(adapter.word_embeddings.weight)):
            raise TrainingError(
                f"the tokenizer produced token id {store.ids.max()}, but the model has only "
                f"{vocabulary_size} word embeddings"
            )
        if frozen_layers:
            adapter.freeze_layers(frozen_layers)

    @property
    def device(self) -> torch.device:
        return self.adapter.classifier.weight.device

    def list_trainable_parameters(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def get_trained_weights(self) -> dict[str, Tensor]:
        """Return the weights that training changes, under transformers' names, without copying."""
        parameters = self.model.named_parameters()
        return {name: weight.detach() for name, weight in parameters if weight.requires_grad}

    def update_word_embeddings(self) -> None:
        """Copy the trained word embeddings into the transformers model, if they are separate."""

    def cache_frozen_layers(self, directory: Path | None = None) -> None:
        """Compute the frozen layers once for all rows, if the forward pass can start after them."""

    @abstractmethod
    def build_batch(self, rows: np.ndarray) -> PackedBatch:
        """Return `rows` of the store on this network's device, without waiting for the device."""

    @abstractmethod
    def forward(self, batch: PackedBatch, perturbation: Tensor | None = None) -> Tensor:
        """Return float32 logits [rows, classes].

        `perturbation` [tokens, embedding size] is added to the word embeddings.
        """
