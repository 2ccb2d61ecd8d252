"""Properties of the GPU graphs that a CPU can verify, and one test that requires a GPU."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import graphs
import tiny
from gpu_emulation import CUDA_KERNELS, build_feeds, run_node_by_node, run_session
from shelfrank.core.numerics import softmax
from shelfrank.runtime.encoder import OnnxEncoder

CUDA_PROVIDER = "CUDAExecutionProvider"
HEAD_SIZE_64 = {"hidden_size": 128, "num_attention_heads": 2, "initializer_range": 0.06}


@pytest.fixture(params=[{}, HEAD_SIZE_64], ids=["head size 8", "head size 64"])
def config(request):
    return request.param


@pytest.fixture(params=tiny.ARCHITECTURES)
def model(request, config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoint")
    return tiny.load_model(tiny.save_checkpoint(directory, request.param, **config))


def test_fp16_graph_is_accurate_and_has_cuda_kernels(model, tmp_path):
    adapter, pair_tokenizer = model
    expected = graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16")
    nodes, values = run_node_by_node(tmp_path / "fold0.onnx", build_feeds(pair_tokenizer))
    assert np.abs(softmax(values["logits"]) - expected).max() < 5e-3
    for node in nodes:
        assert values[node.input[0]].dtype.name in CUDA_KERNELS[node.op_type], node.name
    kernels = {(node.op_type, values[node.input[0]].dtype.name) for node in nodes}
    assert {
        ("MatMul", "float16"),
        ("LayerNormalization", "float32"),
        ("Gemm", "float32"),
    } <= kernels
    assert ("MatMul", "float32") not in kernels

    # Only constants are sliced, and tensor cores get aligned position products.
    assert all(
        values[n.input[0]].dtype != np.float16 or "constant" in n.input[0]
        for n in nodes
        if n.op_type == "Slice"
    )
    assert all(values[n.output[0]].shape[-1] % 8 == 0 for n in nodes if n.op_type == "FusedMatMul")


def test_gpu_graph_uses_lengths_where_a_v100_has_a_fused_kernel(model, tmp_path):
    adapter, pair_tokenizer = model
    graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16")
    graph = onnx.load(tmp_path / "fold0.onnx").graph
    is_deberta = adapter.config.model_type == "deberta-v2"
    expected = "lengths" if adapter.head_size == 64 and not is_deberta else "padding"
    assert {value.name for value in graph.input} & {"lengths", "padding"} == {expected}

    # Shape's result is in host memory. Any reader but these inputs would run on the CPU.
    host_inputs = {("Slice", 2), ("Reshape", 1)}
    shapes = {node.output[0] for node in graph.node if node.op_type == "Shape"}
    cpu_operators = Counter(
        node.op_type
        for node in graph.node
        for index, name in enumerate(node.input)
        if name in shapes and (node.op_type, index) not in host_inputs
    )
    assert cpu_operators == ({"Concat": 1} if is_deberta else {})


def test_deberta_scores_that_overflow_unscaled_are_finite(checkpoints, tmp_path):
    adapter, pair_tokenizer = tiny.load_model(checkpoints["deberta-v2"])
    layer = adapter.layers[0]
    with torch.no_grad():
        layer.query.bias[0] = layer.key.bias[0] = 270  # their product exceeds float16's 65,504
    graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16")
    _, values = run_node_by_node(tmp_path / "fold0.onnx", build_feeds(pair_tokenizer))
    assert all(np.isfinite(value).all() for value in values.values())


def test_fp32_variant_scores_rows_that_overflow_in_fp16(model, tmp_path):
    adapter, pair_tokenizer = model
    with torch.no_grad():
        for layer in adapter.layers:  # weights that fit in float16, and a product that does not
            layer.up_projection.bias[0] = 2048
            layer.down_projection.weight[0, 0] = 64
    expected = graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "fp16", frozen=1)
    feeds = build_feeds(pair_tokenizer)
    _, values = run_node_by_node(tmp_path / "shared.onnx", feeds)
    assert not np.isfinite(values["hidden"]).all()

    [hidden] = run_session(tmp_path / "shared.fp32.onnx", feeds)
    [logits] = run_session(tmp_path / "fold0.fp32.onnx", feeds | {"hidden": hidden})
    assert hidden.dtype == np.float32
    assert np.abs(softmax(logits) - expected).max() < 1e-3
    assert {path.name for path in tmp_path.glob("*.weights")} == {"shared.weights", "fold0.weights"}


def test_fp32_variant_matches_transformers(model, tmp_path):
    expected = graphs.export_graphs(tmp_path, *model, "fp16")
    [logits] = run_session(tmp_path / "fold0.fp32.onnx", build_feeds(model[1]))
    assert np.abs(softmax(logits) - expected).max() < 2e-3
    graphs.export_graphs(tmp_path, *model, "fp32", for_gpu=True)
    assert not (tmp_path / "fold0.fp32.onnx").exists()


@pytest.mark.skipif(
    CUDA_PROVIDER not in onnxruntime.get_available_providers() or not torch.cuda.is_available(),
    reason="needs a GPU",
)
@pytest.mark.parametrize(("precision", "max_error"), [("fp16", 1e-2), ("fp32", 1e-4)])
def test_graphs_match_transformers_on_a_gpu(model, tmp_path, precision, max_error):
    expected = graphs.export_graphs(tmp_path, *model, precision, frozen=1, for_gpu=True)
    encoder, pairs = OnnxEncoder(tmp_path, "cuda"), graphs.build_sample_pairs()
    actual = encoder.predict(pairs)
    assert np.abs(actual - expected).max() < max_error
    np.testing.assert_allclose(encoder.predict(pairs[3::7]), actual[3::7], atol=1e-3, rtol=0)
