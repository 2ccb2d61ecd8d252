import numpy as np
import pytest
import torch

from shelfrank.architectures import packed, packing
from shelfrank.training.losses import create_loss
from shelfrank.training.losses.base import MiniBatch
from training_reference import ROWS, TrainingCase

# Without dropout, R-Drop does not change the gradient.
ALL_TECHNIQUES = {"fgm": True, "rdrop": True, "hard_samples": True}


def assert_reference_gradients(case):
    case.accumulate_gradients()
    expected = case.compute_reference_gradients()
    torch.testing.assert_close(case.get_gradients(), expected, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize(
    "techniques",
    [{}, {"fgm": True}, {"hard_samples": True}, ALL_TECHNIQUES],
    ids=lambda techniques: "+".join(techniques) or "plain",
)
@pytest.mark.parametrize(("batch_size", "mini_batches_per_pass"), [(20, 1), (8, 1), (8, 2)])
def test_gradients_match_reference(checkpoint, techniques, batch_size, mini_batches_per_pass):
    case = TrainingCase(checkpoint, batch_size=batch_size, **techniques)
    case.trainer.accumulator.mini_batches_per_pass = mini_batches_per_pass
    assert_reference_gradients(case)


@pytest.mark.parametrize("techniques", [{}, ALL_TECHNIQUES], ids=["plain", "all"])
def test_row_weights_scale_the_gradients(checkpoints, techniques):
    case = TrainingCase(
        checkpoints["bert"], weights=lambda count: np.arange(count) % 3, batch_size=8, **techniques
    )
    assert_reference_gradients(case)


def test_gpu_layout_gives_reference_gradients(checkpoint, monkeypatch):
    monkeypatch.setattr(packing, "GPU_MIN_SAVED_TOKENS", 30)
    monkeypatch.setattr(
        packed,
        "compute_layout",
        lambda store, rows, for_gpu: packing.compute_layout(store, rows, True),
    )
    case = TrainingCase(checkpoint, batch_size=8, **ALL_TECHNIQUES)
    case.trainer.accumulator.mini_batches_per_pass = 3
    assert_reference_gradients(case)


def test_activation_checkpointing_reproduces_dropout_masks(checkpoint):
    gradients = []
    for recompute_activations in (False, True):
        case = TrainingCase(checkpoint, dropout=0.2, **ALL_TECHNIQUES)
        case.network.recompute_activations = recompute_activations
        torch.manual_seed(0)
        case.accumulate_gradients()
        gradients.append(case.get_gradients())
    torch.testing.assert_close(*gradients)


def test_rdrop_draws_two_dropout_masks_in_every_mini_batch(checkpoints):
    case = TrainingCase(checkpoints["bert"], dropout=0.2, batch_size=10, rdrop=True)
    outputs = []
    case.network.register_forward_hook(lambda module, inputs, logits: outputs.append(logits))
    loss = case.accumulate_gradients()
    logits = torch.cat([output.view(2, 10, 4) for output in outputs], dim=1)
    assert (logits[0] != logits[1]).all()
    batch = MiniBatch(case.labels[ROWS], torch.ones(20), torch.arange(20))
    expected = create_loss(case.settings, np.full(4, 0.25)).compute_loss(logits, batch)
    torch.testing.assert_close(loss, expected)
