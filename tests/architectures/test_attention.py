import pytest
import torch
from torch.nn import functional

from shelfrank.architectures.attention import compute_attention, merge_heads, split_heads


@pytest.mark.parametrize("bias_shape", [None, (3, 1, 1, 5), (3, 2, 5, 5), (5, 5)])
def test_cpu_dropout_path_matches_torch_attention(bias_shape):
    torch.manual_seed(0)
    query, key, value = split_heads(torch.randn(3, 5, 24), head_count=2, head_size=4)
    bias = bias_shape and torch.randn(bias_shape)
    expected = functional.scaled_dot_product_attention(query, key, value, bias, scale=0.3)
    actual = compute_attention(query, key, value, bias, 0.3, 1e-9)  # rounded to no dropout
    torch.testing.assert_close(actual, expected)


def test_merge_heads_inverts_split_heads():
    blocks = [torch.randn(3, 5, 8), torch.randn(2, 7, 8)]
    merged = merge_heads([split_heads(block, head_count=2, head_size=4)[0] for block in blocks])
    assert torch.equal(merged, torch.cat([block.flatten(0, 1) for block in blocks]))
