import numpy as np
import pytest
import torch
from torch import nn

import tiny
from shelfrank.export.fold_average import fit_logit_map, load_merged_folds
from shelfrank.export.reference import compute_reference_probabilities
from shelfrank.training.checkpoints import load_average, save_fold


def center_rows(logits):
    return logits - logits.mean(axis=1, keepdims=True)


@torch.no_grad()
def compute_centered_logits(classifier, inputs):
    return center_rows(classifier(inputs).double().numpy())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_bias", [True, False])
def test_an_affine_distortion_of_the_logits_is_recovered_on_other_rows(seed, has_bias):
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    classifier, inputs = nn.Linear(16, 4, has_bias), 4 * torch.randn(400, 16)
    logits = compute_centered_logits(classifier, inputs)
    matrix = 1.3 * np.eye(4) + generator.normal(0, 0.1, (4, 4))
    expected = center_rows(logits @ matrix + has_bias * generator.normal(size=4))
    fit_logit_map(classifier, logits[:200] + generator.normal(size=(200, 1)), expected[:200])
    np.testing.assert_allclose(compute_centered_logits(classifier, inputs), expected, atol=0.02)


def test_a_sample_of_identical_rows_changes_only_the_bias():
    classifier = nn.Linear(16, 4)
    weight, bias = classifier.weight.detach().clone(), classifier.bias.detach().clone()
    logits, shift = np.tile([1.0, 0, 0, -1], (8, 1)), [0.5, -0.5, 0, 0]
    fit_logit_map(classifier, logits, logits + shift)
    torch.testing.assert_close(classifier.weight, weight)
    torch.testing.assert_close(classifier.bias, bias + torch.tensor(shift))


def test_merged_folds_are_closer_to_the_ensemble_than_the_mean_weights(checkpoints, tmp_path):
    adapter, pair_tokenizer = tiny.load_model(checkpoints["bert"])
    tokens = pair_tokenizer.tokenize_pairs(tiny.build_test_pairs(tiny.read_demo_table()[::8]))

    def compute_logits():
        probabilities = compute_reference_probabilities(adapter, pair_tokenizer.template, tokens)
        return center_rows(np.log(probabilities))

    # Negating half of the pooler's units and their classifier columns preserves the function, and
    # those units cancel in the mean of the weights.
    with torch.no_grad():
        adapter.classifier.weight.normal_(0, 4, generator=torch.Generator().manual_seed(0))
        expected, paths = compute_logits(), [tmp_path / "fold0", tmp_path / "fold1"]
        for path in paths:
            save_fold(dict(adapter.model.named_parameters()), [], "", path)
            for weight in (adapter.pooler.weight, adapter.pooler.bias, adapter.classifier.weight.T):
                weight[::2] *= -1
    load_average(adapter, paths)
    average_error = np.abs(compute_logits() - expected).mean()
    load_merged_folds(adapter, paths, pair_tokenizer.template, tokens)
    assert np.abs(compute_logits() - expected).mean() < average_error / 2
