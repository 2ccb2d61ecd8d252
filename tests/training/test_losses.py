import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from torch.nn.functional import cross_entropy, kl_div

from shelfrank.config.training import TrainSettings
from shelfrank.training.losses import create_loss
from shelfrank.training.losses.base import MiniBatch

FREQUENCIES = np.array([0.6, 0.36, 0.04, 0])


def compute_loss(logits, targets, **settings):
    batch = MiniBatch(targets, torch.ones(len(targets)), torch.arange(len(targets)))
    return create_loss(TrainSettings(**settings), FREQUENCIES).compute_loss(logits, batch)


def test_cross_entropy_accepts_probabilities():
    torch.manual_seed(0)
    logits, targets = torch.randn(1, 5, 4), torch.rand(5, 4).softmax(-1)
    expected = -(targets * logits[0].log_softmax(-1)).sum(-1).mean()
    torch.testing.assert_close(compute_loss(logits, targets), expected)


@given(st.floats(0.1, 1), st.integers(0, 99))
def test_balanced_loss_is_minimized_by_the_true_probabilities(exponent, seed):
    torch.manual_seed(seed)
    probabilities = torch.randn(4, dtype=torch.float64).softmax(-1)
    logits = probabilities.log().requires_grad_()
    expected_loss = sum(
        probability
        * compute_loss(logits[None, None], torch.tensor([label]), class_balance=exponent)
        for label, probability in enumerate(probabilities)
    )
    assert torch.autograd.grad(expected_loss, logits)[0].abs().max() < 1e-12
    soft_loss = compute_loss(logits[None, None], probabilities[None], class_balance=exponent)
    torch.testing.assert_close(soft_loss, expected_loss)


def test_balanced_loss_weights_classes_by_a_power_of_their_frequency():
    logits = torch.tensor(FREQUENCIES.clip(0.01)).log()[None, None] / 2  # uniform when adjusted
    losses = np.array(
        [compute_loss(logits, torch.tensor([label]), class_balance=0.5) for label in range(4)]
    )
    np.testing.assert_allclose(losses[1:] / losses[1], [1, 3, 6])
    assert losses @ FREQUENCIES == pytest.approx(np.log(4))


@given(st.integers(1, 40), st.floats(0.1, 5), st.integers(0, 99))
def test_rdrop_matches_formula(row_count, weight, seed):
    torch.manual_seed(seed)
    logits = torch.randn(2, row_count, 4, dtype=torch.float64)
    labels = torch.randint(4, (row_count,))
    p, q = logits.softmax(-1)
    entropy = (cross_entropy(logits[0], labels) + cross_entropy(logits[1], labels)) / 2
    divergence = sum(kl_div(a.log(), b, reduction="batchmean") for a, b in ((p, q), (q, p)))
    actual = compute_loss(logits, labels, rdrop=True, rdrop_weight=weight)
    torch.testing.assert_close(actual, entropy + weight * divergence / 2)


@given(st.integers(1, 200), st.integers(0, 99))
def test_hard_samples_average_the_highest_losses(row_count, seed):
    torch.manual_seed(seed)
    logits = torch.randn(1, row_count, 4, dtype=torch.float64)
    labels = torch.randint(4, (row_count,))
    losses = sorted(cross_entropy(logits[0], labels, reduction="none").tolist(), reverse=True)
    count = -(-85 * row_count // 100)
    actual = compute_loss(logits, labels, hard_samples=True).item()
    assert actual == pytest.approx(sum(losses[:count]) / count, rel=1e-12)


@given(st.integers(1, 40), st.integers(0, 99), st.booleans())
def test_listwise_loss_matches_the_divergence_of_each_query(row_count, seed, is_soft):
    torch.manual_seed(seed)
    logits, labels = torch.randn(1, row_count, 4), torch.randint(4, (row_count,))
    targets = torch.rand(row_count, 4).softmax(-1) if is_soft else torch.eye(4)[labels]
    group_ids, gains = torch.randint(5, (row_count,)), np.array([3.0, 2, 1, 0])
    judged, predicted = targets.numpy() @ gains, logits[0].softmax(-1).numpy() @ gains
    lists = [np.flatnonzero(group_ids == group) for group in range(5)]
    total = sum(len(r) * entropy(judged[r], predicted[r]) for r in lists if judged[r].any())
    batch = MiniBatch(targets if is_soft else labels, torch.ones(row_count), group_ids)
    actual = create_loss(TrainSettings(listwise_weight=2), FREQUENCIES, gains).compute_loss(
        logits, batch
    )
    expected = cross_entropy(logits[0], targets).item() + 2 * total / row_count
    assert actual.item() == pytest.approx(expected, abs=1e-3)
