import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.architectures.packing import build_packed_batch, compute_layout
from shelfrank.architectures.token_store import TokenStore


def build_batch(lengths, for_gpu):
    lengths = np.array(lengths)
    store = TokenStore(
        np.arange(lengths.sum()), np.r_[0, lengths.cumsum()], lengths // 2, product_token_type=1
    )
    layout = compute_layout(store, np.arange(len(lengths)), for_gpu)
    return store, build_packed_batch(layout, layout.store_indices, torch.device("cpu"))


@given(st.lists(st.integers(1, 512), min_size=1, max_size=40), st.booleans())
def test_unmasked_tokens_reproduce_each_row(lengths, for_gpu):
    store, batch = build_batch(lengths, for_gpu)
    rows = []
    sizes = [block.row_count * block.length for block in batch.blocks]
    for block, tokens in zip(batch.blocks, batch.word_indices.split(sizes), strict=True):
        tokens = tokens.view(block.row_count, block.length)
        bias = torch.zeros(tokens.shape) if block.padding_bias is None else block.padding_bias
        rows += [row[mask].tolist() for row, mask in zip(tokens, bias.flatten(1) == 0, strict=True)]
    expected = [row.tolist() for row in np.split(store.ids, store.starts[1:])]
    assert [rows[index] for index in batch.inverse_order] == expected


def test_gpu_layout_has_few_blocks_and_no_bias_for_full_rows():
    _, batch = build_batch([20, 25, 30] * 10 + [115, 125] + [128] * 32, for_gpu=True)
    blocks = [(b.row_count, b.length, b.padding_bias is None) for b in batch.blocks]
    assert blocks == [(30, 32, False), (2, 128, False), (32, 128, True)]


@given(st.lists(st.integers(1, 512), min_size=1, max_size=40), st.booleans())
def test_pad_rows_reproduces_each_row(lengths, for_gpu):
    store, batch = build_batch(lengths, for_gpu)
    tokens, is_token = batch.pad_rows(batch.word_indices[:, None])
    rows = [row[mask, 0].tolist() for row, mask in zip(tokens, is_token, strict=True)]
    expected = [row.tolist() for row in np.split(store.ids, store.starts[1:])]
    assert [rows[index] for index in batch.inverse_order] == expected


def test_cpu_layout_starts_a_block_only_to_save_padding():
    _, batch = build_batch([17] * 20 + [18] + [19] * 4 + [41, 43], for_gpu=False)
    assert [(b.row_count, b.length) for b in batch.blocks] == [(20, 17), (5, 19), (2, 43)]
