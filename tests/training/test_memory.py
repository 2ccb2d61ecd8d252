import pytest
import torch

from shelfrank.core.errors import TrainingError
from shelfrank.training import memory
from training_reference import TrainingCase


def find_size(checkpoint, monkeypatch, max_rows, max_recomputed_rows):
    """Search on a simulated device that holds a limited number of rows."""
    monkeypatch.setattr(memory, "release_device_memory", lambda: None)
    case = TrainingCase(checkpoint, batch_size=4, accumulation=6, fgm=True)
    network = case.network

    def limit_memory(module, inputs, logits):
        if len(logits) > (max_recomputed_rows if network.recompute_activations else max_rows):
            raise torch.OutOfMemoryError

    network.register_forward_hook(limit_memory)
    size = memory.find_micro_batch_size(network, case.settings, 2, case.trainer.accelerator)
    assert all(parameter.grad is None for parameter in network.parameters())
    return size, network.recompute_activations


@pytest.mark.parametrize(
    ("max_rows", "expected"), [(48, (6, False)), (47, (3, False)), (8, (1, False)), (7, (2, True))]
)
def test_largest_micro_batch_within_memory_is_selected(
    checkpoints, monkeypatch, max_rows, expected
):
    assert find_size(checkpoints["bert"], monkeypatch, max_rows, 20) == expected


def test_oversized_mini_batch_raises(checkpoints, monkeypatch):
    with pytest.raises(TrainingError, match=r"lower train\.batch_size"):
        find_size(checkpoints["bert"], monkeypatch, 7, 7)
