import json

import pytest
import torch

import graphs
import tiny
from shelfrank.core.errors import TrainingError
from shelfrank.export import exporter
from shelfrank.export.reference import compute_reference_probabilities
from shelfrank.runtime.encoder import OnnxEncoder


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_failed_gate_falls_back_to_fp32(checkpoints, tmp_path, caplog, precision):
    records = graphs.export_model(
        tiny.load_model(checkpoints["bert"]), tmp_path, precision=precision, max_error=0
    )
    assert "falling back to fp32" in caplog.text
    results = [(record["precision"], record["failure"] is None) for record in records]
    assert results == [(precision, False), ("fp32", True)]
    assert json.loads((tmp_path / "graphs.json").read_text())["precision"] == "fp32"
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["fold0.onnx"]


def test_incorrect_fp32_graph_raises(checkpoints, tmp_path, monkeypatch):
    compute_reference = exporter.compute_reference_probabilities
    monkeypatch.setattr(
        exporter, "compute_reference_probabilities", lambda *args: compute_reference(*args) + 1e-3
    )
    with pytest.raises(TrainingError, match="fp32 graph differs"):
        graphs.export_model(tiny.load_model(checkpoints["bert"]), tmp_path, precision="fp32")
    assert not (tmp_path / "parity.json").exists()


def load_case_sensitive_model(checkpoint):
    """Return a model with an activation that is large only for upper-case tokens."""
    adapter, pair_tokenizer = tiny.load_model(checkpoint)
    vocabulary = tiny.create_tokenizer("bert").get_vocab()
    upper_case_ids = [i for piece, i in vocabulary.items() if piece.isupper() and "[" not in piece]
    layer = adapter.layers[0]
    with torch.no_grad():
        adapter.word_embeddings.weight[upper_case_ids, 0] = 5
        layer.up_projection.weight[0] = 0
        layer.up_projection.weight[0, 0], layer.up_projection.bias[0] = 20, -60
    return adapter, pair_tokenizer


@pytest.mark.parametrize(("is_calibration_varied", "precision"), [(True, "int8"), (False, "fp32")])
def test_text_unlike_the_training_rows_is_calibrated_and_checked(
    checkpoints, tmp_path, monkeypatch, is_calibration_varied, precision
):
    if not is_calibration_varied:
        monkeypatch.setattr(exporter, "CALIBRATION_PRODUCTS", (("1", "2", "3"),))
    adapter, pair_tokenizer = model = load_case_sensitive_model(checkpoints["bert"])
    table = tiny.read_demo_table()[["query", "product_title"]].iloc[::4]
    lower_case, upper_case = (
        tiny.build_test_pairs(table.map(convert)) for convert in (str.lower, str.upper)
    )
    records = graphs.export_model(model, tmp_path, lower_case, precision="int8", max_error=0.015)
    assert records[-1]["precision"] == precision

    rows = pair_tokenizer.tokenize_pairs(upper_case)
    expected = compute_reference_probabilities(adapter, pair_tokenizer.template, rows)
    assert abs(OnnxEncoder(tmp_path, "cpu").predict(upper_case) - expected).max() < 0.015
