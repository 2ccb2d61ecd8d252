import numpy as np
import pytest
import torch

from shelfrank.titles.cnn.classifier import CnnClassifier
from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.whitening import whiten_projection
from shelfrank.titles.settings import CnnSettings

SEQUENCES = [(1, 2), (1, 2), (1, 2), (3, 4), (5, 6)]


def build_classifier(labels, class_count):
    torch.manual_seed(0)
    encoder = TextCNN(10, 16, [1, 2], 16, 8)
    whiten_projection(encoder, SEQUENCES)
    return CnnClassifier(encoder, SEQUENCES, torch.tensor(labels), class_count, CnnSettings())


def test_initial_head_predicts_nearest_centroid_and_no_absent_class():
    labels = [0, 0, 0, 3, 1]
    probabilities = build_classifier(labels, 4).eval()(np.arange(5)).softmax(1)
    assert probabilities.argmax(1).tolist() == labels
    assert not probabilities[:, 2].any()


@pytest.mark.parametrize(
    ("labels", "is_adjusted"), [([0, 0, 0, 1, 2], True), ([0, 0, 0, 1], False)]
)
def test_prior_is_adjusted_only_with_more_than_two_classes(labels, is_adjusted):
    classifier = build_classifier(labels, max(labels) + 1)
    log_priors = torch.bincount(torch.tensor(labels)).log()
    torch.testing.assert_close(classifier.head.bias + classifier.training_bias, log_priors)
    assert classifier.training_bias.any() == is_adjusted
