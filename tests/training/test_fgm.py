import math

import pytest
import torch

from shelfrank.training.fgm import FgmPerturbation


@pytest.mark.parametrize("loss_scale", [1.0, 65536.0, 0.0, math.inf, math.nan])
def test_perturbation_ignores_the_loss_scale_and_is_zero_after_overflow(loss_scale):
    fgm = FgmPerturbation(torch.tensor([0, 1, 0, 2]), torch.tensor([0, 0, 1]), mini_batch_count=2)
    gradients = torch.tensor([[1.0, 0.0], [0.0, 4.0], [2.0, 0.0], [0.0, -7.0]])
    (fgm.create_probe(embedding_size=2) * gradients * loss_scale).sum().backward()
    expected = torch.tensor([[0.3, 0.0], [0.0, 0.4], [0.3, 0.0], [0.0, -0.5]])
    torch.testing.assert_close(
        fgm.compute_perturbation(0.5), expected * (0 < loss_scale < math.inf)
    )
