"""FGM (Miyato et al. 2017): a second pass with the word embeddings moved along their gradient."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shelfrank.architectures.packing import BatchLayout, copy_indices
from shelfrank.architectures.token_store import TokenStore
from shelfrank.training.distributed import reduce_sum


@dataclass
class FgmPerturbation:
    """The perturbations of the mini-batches in one micro-batch.

    A zero probe with one slot per (mini-batch, token id) is added to the word embeddings, and
    collects each mini-batch's own gradient. The embedding table's `.grad` would mix the gradients
    of all accumulated mini-batches, and perturbing the table would require a copy.
    """

    token_slots: Tensor  # [tokens of this process]
    slot_mini_batches: Tensor  # [slots]
    mini_batch_count: int
    probe: Tensor | None = None  # [slots, embedding size]

    @classmethod
    def from_layout(
        cls,
        store: TokenStore,
        rows: np.ndarray,
        mini_batch_indices: np.ndarray,
        local_mini_batch_indices: np.ndarray,
        layout: BatchLayout,
        device: torch.device,
    ) -> Self:
        """Assign the slots on the host, identically in all processes.

        Args:
            store: The tokens of the training set.
            rows: The rows of the micro-batch, over all processes.
            mini_batch_indices: The mini-batch of each of `rows`, from 0.
            local_mini_batch_indices: The same for each row of this process's batch.
            layout: The layout of this process's batch.
            device: The device of the network.
        """
        keys = np.repeat(mini_batch_indices, store.lengths[rows]) << 32
        slot_keys = np.unique(keys | store.take(rows).ids)
        local_keys = np.repeat(local_mini_batch_indices[layout.order], layout.padded_lengths) << 32
        token_slots = np.searchsorted(slot_keys, local_keys | store.ids[layout.store_indices])
        slots, mini_batches = copy_indices([token_slots, slot_keys >> 32], device)
        return cls(slots, mini_batches, int(mini_batch_indices.max()) + 1)

    def create_probe(self, embedding_size: int) -> Tensor:
        """Return the zeros [tokens, embedding size] to add in the unperturbed pass."""
        shape = (len(self.slot_mini_batches), embedding_size)
        self.probe = torch.zeros(shape, device=self.token_slots.device, requires_grad=True)
        return functional.embedding(self.token_slots, self.probe)

    def compute_perturbation(self, epsilon: float) -> Tensor:
        """Return [tokens, embedding size]: each mini-batch's gradient at the L2 norm `epsilon`.

        The loss scale cancels out. If the gradient overflowed or is zero, the result is zero.
        """
        assert self.probe is not None and self.probe.grad is not None, "requires a backward pass"
        gradient, self.probe = reduce_sum(self.probe.grad), None
        # A masked sum is deterministic on a GPU, unlike index_add.
        mini_batches = torch.arange(self.mini_batch_count, device=gradient.device)
        is_member = self.slot_mini_batches == mini_batches[:, None]
        norms = torch.where(is_member, gradient.square().sum(1), 0).sum(1).sqrt()
        perturbation = epsilon * gradient / norms[self.slot_mini_batches, None]
        return perturbation.nan_to_num(0.0, 0.0, 0.0)[self.token_slots]
