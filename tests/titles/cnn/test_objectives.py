import pytest
import torch
from torch.nn.functional import normalize

from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.objectives import TEMPERATURE, Byol, ContrastiveLoss, compute_target_decay

SEQUENCES = [(1, 2), (3,), (4, 5, 6), (7, 8), (9,), (2, 2)]


def test_loss_and_moving_average_match_paper():
    torch.manual_seed(0)
    encoder = TextCNN(20, 6, [2, 3, 5], 7, 4)
    network = Byol(encoder, 8, whiten_targets=False)
    for parameter in network.online.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    batch = encoder.build_batch(SEQUENCES)
    predictions = normalize(network.predictor(network.online(batch))).chunk(2)
    targets = normalize(network.target(batch)).chunk(2)
    distances = [(predictions[i] - targets[1 - i]).square().sum(1) for i in (0, 1)]
    loss = network(batch)
    torch.testing.assert_close(loss, sum(distances).mean())
    loss.backward()
    assert all(parameter.grad is None for parameter in network.target.parameters())

    pairs = list(zip(network.target.parameters(), network.online.parameters(), strict=True))
    expected = [0.9 * target + 0.1 * online for target, online in pairs]
    network.update_target(0.9)
    torch.testing.assert_close([target.data for target, _ in pairs], expected)
    decays = [compute_target_decay(progress, 0.99) for progress in (0, 0.5, 1)]
    assert decays == pytest.approx([0.99, 0.995, 1])


def test_contrastive_loss_matches_infonce_formula():
    torch.manual_seed(0)
    encoder = TextCNN(20, 6, [1, 2], 7, 4)
    first, second = normalize(encoder.embed_sequences(SEQUENCES)).chunk(2)
    scores = (first @ second.T / TEMPERATURE).exp()
    expected = sum(-(scores.diagonal() / scores.sum(axis)).log().mean() for axis in (0, 1))
    torch.testing.assert_close(ContrastiveLoss(encoder)(encoder.build_batch(SEQUENCES)), expected)
