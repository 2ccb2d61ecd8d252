import contextlib
import math

import numpy as np
import pytest
import torch

from shelfrank.core.errors import InputError, TrainingError
from shelfrank.training import trainer
from shelfrank.training.devices import LocalAccelerator
from shelfrank.training.loop import train_epochs
from training_reference import ROWS, TrainingCase


def test_training_matches_adamw_on_the_full_embedding_table(checkpoints):
    learning_rates = {"learning_rate": 1e-3, "head_learning_rate": 1e-3}
    case = TrainingCase(checkpoints["bert"], epochs=3, weight_decay=0, warmup=0, **learning_rates)
    case.run_epochs()
    optimizer = torch.optim.AdamW(case.reference.parameters(), 1e-3, weight_decay=0)
    for step in range(3):
        optimizer.param_groups[0]["lr"] = 1e-3 * (3 - step) / 3
        case.compute_reference_gradients()
        torch.nn.utils.clip_grad_norm_(case.reference.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    table = case.network.get_trained_weights()["bert.embeddings.word_embeddings.weight"]
    expected = case.reference.get_input_embeddings().weight
    torch.testing.assert_close(table, expected, atol=5e-5, rtol=0)
    expected = case.compute_reference_logits(ROWS)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("fgm", [False, True])
def test_training_reduces_the_loss_without_changing_frozen_layers(checkpoint, fgm):
    settings = {"epochs": 60, "learning_rate": 3e-3, "fgm": fgm, "fgm_epsilon": 0.1}
    case = TrainingCase(checkpoint, frozen_layers=1, dropout=0.05, **settings)
    losses = case.run_epochs()
    assert losses[-1] < losses[0] / 2
    initial, trained = dict(case.reference.named_parameters()), case.network.get_trained_weights()
    for name, weight in case.network.model.named_parameters():
        if "embeddings" in name or "layer.0." in name:
            assert torch.equal(weight, initial[name]) and name not in trained, name


def test_each_fit_starts_from_the_initial_weights(checkpoints):
    case = TrainingCase(checkpoints["bert"], dropout=0.1, batch_size=8, learning_rate=1e-2)
    expected = case.trainer.fit(ROWS, 0, "test")
    assert case.trainer.fit(ROWS[:10], 1, "test") != expected
    assert case.trainer.fit(ROWS, 0, "test") == expected


def test_gradient_scaler_preserves_steps_and_skips_overflows(checkpoints, monkeypatch):
    def train_with_scale(initial_scale):
        if initial_scale:  # as on a V100, but computing in float32
            accelerator = LocalAccelerator(use_cuda=False, precision="fp16")
            accelerator.scaler = torch.amp.GradScaler("cpu", init_scale=initial_scale)
            accelerator.autocast = contextlib.nullcontext
            monkeypatch.setattr(trainer, "create_accelerator", lambda *_: accelerator)
        settings = {"learning_rate": 1e-3, "fgm": True, "batch_size": 10, "accumulation": 2}
        case = TrainingCase(checkpoints["bert"], **settings)
        # An earlier trial that stopped early must not affect the next one.
        task = case.trainer.create_task()
        next(train_epochs(task, ROWS, case.settings, case.trainer.accelerator, 0, "test"))
        case.trainer.reset_weights()
        case.run_epochs()
        return case.trainer.compute_logits(ROWS)

    untrained = TrainingCase(checkpoints["bert"]).compute_reference_logits(ROWS)
    unscaled = train_with_scale(None)
    torch.testing.assert_close(train_with_scale(1024.0), unscaled, atol=1e-4, rtol=0)
    torch.testing.assert_close(train_with_scale(math.inf), untrained, atol=1e-4, rtol=0)
    assert (unscaled - untrained).abs().max() > 0.01


def test_non_finite_loss_raises(checkpoints):
    case = TrainingCase(checkpoints["bert"])
    case.network.adapter.pooler.bias.data.fill_(math.nan)
    with pytest.raises(TrainingError, match="not finite at step 1"):
        case.run_epochs()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (lambda count: np.ones(3), "weights has 3 rows"),
        (lambda count: 1.0 - np.arange(count), "got -1.0 at index 2"),
        (lambda count: np.full(count, np.nan), "got nan at index 0"),
    ],
)
def test_invalid_weights_raise(checkpoints, weights, message):
    with pytest.raises(InputError, match=message):
        TrainingCase(checkpoints["bert"], weights=weights)


def test_validation_losses_match_the_model_and_leave_training_unchanged(checkpoints):
    case = TrainingCase(checkpoints["bert"], dropout=0.1, batch_size=4, learning_rate=1e-2)
    expected = case.trainer.fit(ROWS[:16], 0, "test")
    assert case.trainer.fit(ROWS[:16], 0, "test", validation_rows=ROWS[16:]) == expected
    steps, losses = zip(*case.trainer.validation_losses, strict=True)
    assert steps[0] == 0 and steps[-1] == len(expected) and len(steps) == 5
    targets = torch.from_numpy(case.trainer.training_set.targets[ROWS[16:]])
    final_loss = torch.nn.functional.cross_entropy(case.trainer.compute_logits(ROWS[16:]), targets)
    assert losses[-1] == pytest.approx(final_loss.item(), abs=1e-3)
