import pytest
import torch

from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.whitening import RunningWhitening, whiten_projection


def compute_condition_number(embeddings):
    return float(torch.linalg.cond(torch.cov(embeddings.T)))


def test_running_whitening_converges_to_identity_covariance():
    torch.manual_seed(0)
    whitening, mixing = RunningWhitening(4), torch.eye(4) + 0.5
    for _ in range(60):
        whitened = whitening(torch.randn(2000, 4) @ mixing + 3)
    torch.testing.assert_close(whitened.T @ whitened / 2000, torch.eye(4), atol=0.1, rtol=0)


def test_whitened_projection_is_centered_and_isotropic():
    torch.manual_seed(0)
    encoder = TextCNN(50, 8, [1, 2], 16, 4)
    encoder.projection.weight.data[0] *= 4
    sequences = [tuple(row) for row in torch.randint(1, 50, (2000, 3)).tolist()]
    initial_norm = encoder.projection.weight.norm().item()
    assert compute_condition_number(encoder.embed_sequences(sequences)) > 10
    whiten_projection(encoder, sequences)
    embeddings = encoder.embed_sequences(sequences)
    assert compute_condition_number(embeddings) < 1.3
    assert embeddings.mean(0).abs().max() < 1e-5
    assert encoder.projection.weight.norm().item() == pytest.approx(initial_norm)


def test_identical_titles_give_finite_projection():
    encoder = TextCNN(50, 8, [1, 2], 16, 4)
    whiten_projection(encoder, [(1, 2)] * 3)
    assert encoder.embed_sequences([(1, 2), (3,)]).isfinite().all()
