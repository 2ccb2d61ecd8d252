import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.graph.builder import GraphBuilder, get_weights_path
from shelfrank.graph.quantization import quantize_weight


@given(st.integers(1, 65), st.integers(0, 999))
def test_int8_weights_cannot_saturate_without_vnni(input_count, seed):
    generator = np.random.default_rng(seed)
    weight = generator.standard_t(3, (input_count, 8)) + generator.normal()
    integers, scales = quantize_weight(weight)
    assert (np.abs(integers * scales - weight) <= scales * 0.5001).all()
    pairs = np.pad(integers.astype(int), ((0, input_count % 2), (0, 0))).reshape(-1, 2, 8)
    assert 255 * pairs.clip(min=0).sum(axis=1).max() <= 32767
    assert 255 * pairs.clip(max=0).sum(axis=1).min() >= -32768


@pytest.mark.parametrize("row_count", [1, 50])
def test_worst_case_int8_product_is_exact_on_this_cpu(tmp_path, row_count):
    integers, _ = quantize_weight(np.random.default_rng(0).uniform(0, 1, (384, 64)) ** 4)
    path = tmp_path / "product.onnx"
    with get_weights_path(path).open("wb") as weights_file:
        builder = GraphBuilder(path, weights_file)
        values = builder.add_input("x", np.uint8, [row_count, 384])
        one = builder.add_constant(1, np.float32)
        builder.add_node("MatMulIntegerToFloat", values, builder.add_constant(integers), one, one)
        builder.save_graph("output", np.float32, [row_count, 64])
    feeds = {"x": np.full((row_count, 384), 255, np.uint8)}
    [output] = onnxruntime.InferenceSession(path).run(None, feeds)
    assert (output == 255 * integers.sum(axis=0, dtype=int)).all()
