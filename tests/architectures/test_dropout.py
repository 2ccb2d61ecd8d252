import pytest
import torch

from shelfrank.architectures.dropout import apply_dropout


def test_dropout_has_the_requested_probability_and_scale():
    torch.manual_seed(0)
    values = apply_dropout(torch.ones(50_001, 4), 0.1)
    zero_fractions = (values == 0).float().mean(0)
    torch.testing.assert_close(zero_fractions, torch.full([4], 0.1), atol=5e-3, rtol=0)
    assert values.max().item() == pytest.approx(1 / 0.9, abs=1e-4)
