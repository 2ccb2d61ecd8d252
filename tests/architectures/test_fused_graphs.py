from collections import Counter

import onnx
import pytest
import torch

import graphs
import tiny

MAX_ERRORS = {"fp32": 1e-5, "fp16": 5e-3, "int8": 0.05}


@pytest.mark.parametrize("frozen_layers", [0, 2])
@pytest.mark.parametrize(
    ("precision", "for_gpu"), [("fp32", False), ("fp32", True), ("fp16", True), ("int8", False)]
)
def test_graphs_match_transformers(checkpoint, tmp_path, precision, for_gpu, frozen_layers):
    model = tiny.load_model(checkpoint)
    expected = graphs.export_graphs(tmp_path, *model, precision, frozen_layers, for_gpu)
    assert expected.std(axis=0).min() > 0.005  # the probabilities depend on the input
    assert graphs.compute_max_error(tmp_path, expected) < MAX_ERRORS[precision]
    for path in tmp_path.glob("*.onnx"):
        onnx.checker.check_model(path)


@pytest.mark.parametrize("for_gpu", [False, True])
def test_deberta_graph_matches_at_bucketed_distances(checkpoints, tmp_path, for_gpu):
    model = tiny.load_model(checkpoints["deberta-v2"], max_length=401)
    expected = graphs.export_graphs(tmp_path, *model, "fp32", for_gpu=for_gpu)
    assert graphs.compute_max_error(tmp_path, expected) < MAX_ERRORS["fp32"]


@pytest.mark.parametrize("architecture", ["xlm-roberta", "deberta-v2"])
def test_graph_matches_at_the_large_hidden_size(architecture, tmp_path):
    config = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
    config |= {"num_hidden_layers": 2, "initializer_range": 0.02}
    checkpoint = tiny.save_checkpoint(tmp_path / "checkpoint", architecture, **config)
    expected = graphs.export_graphs(tmp_path, *tiny.load_model(checkpoint), "fp32")
    assert graphs.compute_max_error(tmp_path, expected) < 1e-4


@pytest.mark.parametrize("precision", MAX_ERRORS)
def test_attention_gelu_and_layer_norm_are_fused(checkpoint, tmp_path, precision):
    adapter, pair_tokenizer = tiny.load_model(checkpoint)
    graphs.export_graphs(tmp_path, adapter, pair_tokenizer, precision)
    counts = Counter(node.op_type for node in onnx.load(tmp_path / "fold0.onnx").graph.node)
    assert counts["MultiHeadAttention" if precision == "fp16" else "Attention"] == 3
    gelu_count = counts["Gelu"] + counts["BiasGelu"] + counts["FastGelu"]
    assert gelu_count == 3 + (adapter.config.model_type == "deberta-v2")
    assert counts["LayerNormalization"] + counts["SkipLayerNormalization"] == 7
    assert not {"Softmax", "Erf", "ReduceMean", "DynamicQuantizeLinear"} & set(counts)
    assert (counts["MatMulIntegerToFloat"] > 0) == (precision == "int8")


def test_int8_graph_tolerates_outlier_channels(checkpoints, tmp_path):
    adapter, pair_tokenizer = tiny.load_model(checkpoints["bert"])
    with torch.no_grad():
        for layer in adapter.layers:  # the same function, with one channel 200 times larger
            layer.value.weight[0] *= 200
            layer.value.bias[0] *= 200
            layer.attention_output.weight[:, 0] /= 200
    expected = graphs.export_graphs(tmp_path, adapter, pair_tokenizer, "int8")
    assert graphs.compute_max_error(tmp_path, expected) < MAX_ERRORS["int8"]
