from unittest import mock

import torch
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.titles.cnn.network import TextCNN, drop_tokens
from shelfrank.titles.settings import TitleSettings
from titles.reference_cnn import ReferenceCNN

SEQUENCES = st.lists(st.lists(st.integers(1, 19), min_size=1, max_size=9).map(tuple), min_size=1)


@mock.patch("shelfrank.titles.cnn.network.CPU_FILTER_CHUNK_SIZE", 3)
@given(SEQUENCES)
def test_values_and_gradients_match_padded_convolution(sequences):
    torch.manual_seed(0)
    network = TextCNN(20, embedding_size=6, kernel_sizes=[2, 3, 5], filter_count=7, output_size=4)
    network.bias.data.normal_(std=0.1)
    reference = ReferenceCNN(network)
    network(network.build_batch([(1, 2, 3)])).sum().backward()  # fills the reused gradient buffer
    network.zero_grad()
    actual, expected = network(network.build_batch(sequences)), reference(sequences)
    torch.testing.assert_close(actual, expected)
    for embeddings in (actual, expected):
        embeddings.square().sum().backward()
    torch.testing.assert_close(network.embeddings.weight.grad, reference.embeddings.weight.grad)
    for kernel, convolution in zip(network.kernels, reference.convolutions, strict=True):
        expected_gradient = convolution.weight.grad.permute(2, 0, 1).flatten(0, 1)
        torch.testing.assert_close(kernel.weight.grad, expected_gradient)


def test_paper_preset_architecture_matches_paper():
    settings = TitleSettings.load("paper").cnn
    network = TextCNN.from_settings(100, settings)
    assert settings.vocabulary == 32_768
    assert (network.kernel_sizes, network.filter_count) == ([2, 3, 4, 5], 1024)
    assert network.projection.weight.shape == (256, 4096)


def test_token_dropout_preserves_order_and_never_empties_sequence():
    torch.manual_seed(0)
    long_sequence, *short_sequences = drop_tokens([tuple(range(2000)), *[(7,)] * 50], 0.25)
    assert 1400 < len(long_sequence) < 1600 and list(long_sequence) == sorted(long_sequence)
    assert short_sequences == [(7,)] * 50
