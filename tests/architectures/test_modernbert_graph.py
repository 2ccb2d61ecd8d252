from collections import Counter

import numpy as np
import onnx
import pytest
import torch

import graphs
import tiny
from gpu_emulation import CUDA_KERNELS, build_feeds, run_node_by_node, run_session
from shelfrank.core.numerics import softmax
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.runtime.encoder import OnnxEncoder

MAX_ERRORS = {"fp32": 1e-5, "int8": 0.05}
MAX_LENGTH = 48  # several times the attention window


def create_model(directory, max_length=MAX_LENGTH, **config):
    checkpoint = tiny.save_checkpoint(directory / "checkpoint", "modernbert", **config)
    return tiny.load_model(checkpoint, max_length)


@pytest.fixture(scope="module", params=tiny.MODERNBERT_VARIANTS)
def model(request, tmp_path_factory):
    return create_model(tmp_path_factory.mktemp("model"), **tiny.MODERNBERT_VARIANTS[request.param])


@pytest.mark.parametrize(
    ("precision", "for_gpu", "frozen_layers"),
    [("fp32", False, 0), ("fp32", True, 2), ("int8", False, 2)],
)
def test_graphs_match_transformers(model, tmp_path, precision, for_gpu, frozen_layers):
    expected = graphs.export_graphs(tmp_path, *model, precision, frozen_layers, for_gpu)
    assert expected.std(axis=0).mean() > 0.02  # the probabilities depend on the input
    pairs = graphs.build_sample_pairs()
    actual = OnnxEncoder(tmp_path, "cpu").predict(pairs)
    assert np.abs(actual - expected).max() < MAX_ERRORS[precision]
    if not for_gpu:
        alone = OnnxEncoder(tmp_path, "cpu", CpuBackend(1, max_batch_tokens=1)).predict(pairs)
        np.testing.assert_array_equal(alone, actual)
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path)


def test_fp16_graph_is_accurate_and_has_cuda_kernels(model, tmp_path):
    adapter, pair_tokenizer = model
    expected = graphs.export_graphs(tmp_path, *model, "fp16")
    feeds = build_feeds(pair_tokenizer)
    nodes, values = run_node_by_node(tmp_path / "fold0.onnx", feeds)
    assert np.abs(softmax(values["logits"]) - expected).max() < 5e-3
    for node in nodes:
        assert values[node.input[0]].dtype.name in CUDA_KERNELS[node.op_type], node.name
    # Shape's result is in host memory. Any reader but Slice would run on the CPU.
    [length] = (node.output[0] for node in nodes if node.op_type == "Shape")
    assert {node.op_type for node in nodes if length in node.input} == {"Slice"}
    # A V100 has a fused kernel for lengths at head size 64, or for a bias, but not for both.
    masks = [node.input[4:] for node in nodes if node.op_type == "MultiHeadAttention"]
    assert [mask == ["lengths"] for mask in masks] == [
        adapter.head_size == 64 and kind == "full_attention" for kind in adapter.config.layer_types
    ]
    assert all(len(list(filter(None, mask))) == 1 for mask in masks)

    [logits] = run_session(tmp_path / "fold0.fp32.onnx", feeds)
    assert np.abs(softmax(logits) - expected).max() < 2e-3


def test_fp16_graph_holds_a_residual_stream_beyond_float16(tmp_path):
    adapter, pair_tokenizer = create_model(tmp_path, mlp_bias=True)
    adapter.layers[0].mlp.Wo.bias.data[0] = 200_000
    expected = graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16", frozen=1)
    feeds = build_feeds(pair_tokenizer)
    _, values = run_node_by_node(tmp_path / "shared.onnx", feeds)
    _, values = run_node_by_node(tmp_path / "fold0.onnx", feeds | {"hidden": values["hidden"]})
    assert np.abs(softmax(values["logits"]) - expected).max() < 5e-3


@pytest.mark.parametrize(("max_length", "has_mask"), [(33, False), (34, True)])
def test_window_mask_is_omitted_if_every_distance_is_within_it(tmp_path, max_length, has_mask):
    model = create_model(tmp_path, max_length, local_attention=64, classifier_pooling="mean")
    expected = graphs.export_graphs(tmp_path, *model, "fp32")
    assert graphs.compute_max_error(tmp_path, expected) < MAX_ERRORS["fp32"]
    nodes = onnx.load(tmp_path / "fold0.onnx").graph.node
    has_masks = [len(node.input) == 4 for node in nodes if node.op_type == "Attention"]
    assert has_masks == [False, has_mask, has_mask]


def test_int8_graph_with_geglu_outliers_passes_the_parity_gate(tmp_path):
    model = create_model(tmp_path, classifier_pooling="mean")
    mlp = model[0].layers[1].mlp
    with torch.no_grad():  # the same function, with one channel 5,000 times larger
        mlp.Wi.weight[-1] *= 5000
        mlp.Wo.weight[:, -1] /= 5000
    records = graphs.export_model(model, tmp_path, precision="int8", parity_rows=8)
    assert [record["precision"] for record in records] == ["int8"]
    counts = Counter(node.op_type for node in onnx.load(tmp_path / "fold0.onnx").graph.node)
    assert counts["MatMulIntegerToFloat"] == 3 * 6  # all projections but the one after GeGLU
    assert (counts["Attention"], counts["RotaryEmbedding"], counts["FastGelu"]) == (3, 6, 3)
