import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import cross_entropy, normalize

from shelfrank.titles.ngrams.embedding_bag import LOGIT_SCALE, EmbeddingBag, compute_gradients


def test_gradients_match_autograd():
    torch.manual_seed(0)
    titles, classes = (torch.randn(row_count, 5, requires_grad=True) for row_count in (6, 3))
    labels = torch.tensor([0, 1, 2, 2, 1, 0])
    cross_entropy(LOGIT_SCALE * normalize(titles) @ normalize(classes).T, labels).backward()
    gradients = compute_gradients(titles.detach().numpy(), classes.detach().numpy(), labels.numpy())
    for actual, tensor in zip(gradients, (titles, classes), strict=True):
        np.testing.assert_allclose(actual, tensor.grad, atol=1e-5)


def test_sampled_softmax_separates_all_classes(monkeypatch):
    for name, value in (
        ("MAX_EXACT_CLASS_COUNT", 10),
        ("SAMPLED_CLASS_COUNT", 4),
        ("BATCH_SIZE", 8),
    ):
        monkeypatch.setattr(f"shelfrank.titles.ngrams.embedding_bag.{name}", value)
    labels = np.arange(40)
    features = sparse.csr_array(np.eye(40, dtype=np.float32).repeat(8, axis=1))
    logits = EmbeddingBag.fit(features, labels, 40, seed=0)(features)
    np.testing.assert_array_equal(logits.argmax(1), labels)
