import json
import logging

import numpy as np
import pytest
import torch

import graphs
import tiny
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.config.training import EncoderSettings
from shelfrank.core.errors import ModelFileError, SettingsError
from shelfrank.export import exporter
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.training.checkpoints import (
    load_initial_model,
    load_pair_tokenizer,
    load_pretrained,
    write_initial_model,
)
from shelfrank.training.trainer import Trainer
from training_reference import ROWS, TrainingCase

TECHNIQUES = {"fgm": True, "rdrop": True, "hard_samples": True}
# Families with a fast path, and options that it does not implement.
UNSUPPORTED_OPTIONS = {
    "bert-relu": ("bert", {"hidden_act": "relu"}),
    "modernbert-silu": ("modernbert", {"hidden_activation": "silu", "classifier_pooling": "mean"}),
}


class GenericTrainingCase(TrainingCase):
    """The reference scores one row at a time, so it does not depend on padding or masks."""

    def compute_reference_logits(self, rows):
        template, logits = self.pair_tokenizer.template, []
        for row in rows:
            inputs = {"input_ids": np.array([self.tokens[row]])}
            if template.product_segment:
                inputs["token_type_ids"] = template.get_token_types(inputs["input_ids"])
            logits.append(self.reference(**{n: torch.tensor(v) for n, v in inputs.items()}).logits)
        return torch.cat(logits)

    def accumulate_gradients(self):
        self.network.eval()  # each architecture has its own dropout settings
        accumulator = self.trainer.accumulator
        return accumulator.accumulate_gradients(accumulator.build_micro_batches(ROWS))

    def get_gradients(self):
        return {name: weight.grad for name, weight in self.network.model.named_parameters()}


@pytest.fixture(scope="module")
def generic_checkpoints(tmp_path_factory):
    root = tmp_path_factory.mktemp("generic")
    paths = {name: tiny.save_checkpoint(root / name, name) for name in tiny.GENERIC_ARCHITECTURES}
    for name, (architecture, config) in UNSUPPORTED_OPTIONS.items():
        paths[name] = tiny.save_checkpoint(root / name, architecture, **config)
    return paths


@pytest.mark.parametrize("name", [*tiny.GENERIC_ARCHITECTURES, *UNSUPPORTED_OPTIONS])
def test_logits_and_gradients_match_transformers(generic_checkpoints, name):
    # BART's decoder reads the same embedding table, which FGM perturbs only for the encoder.
    techniques = TECHNIQUES | {"fgm": name != "bart"}
    case = GenericTrainingCase(generic_checkpoints[name], batch_size=12, **techniques)
    assert isinstance(case.network.adapter, GenericAdapter)
    assert case.network.adapter.supports_padding == (name not in ("fnet", "xlnet"))
    expected = case.compute_reference_logits(ROWS)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=2e-5, rtol=0)
    case.trainer.accumulator.mini_batches_per_pass = 2
    case.accumulate_gradients()
    expected = case.compute_reference_gradients()
    torch.testing.assert_close(case.get_gradients(), expected, atol=5e-5, rtol=1e-3)


@pytest.mark.parametrize(("name", "added_probability"), [("llama", 0.1), ("distilbert", 0)])
def test_rdrop_passes_differ(generic_checkpoints, name, added_probability):
    case = GenericTrainingCase(generic_checkpoints[name], rdrop=True)
    assert case.network.added_dropout_probability == added_probability
    case.network.train()
    first, second = case.trainer.compute_logits(np.tile(ROWS, 2)).chunk(2)
    assert (first != second).all()


def test_activation_checkpointing_preserves_gradients(generic_checkpoints):
    gradients = []
    for recompute_activations in (False, True):
        case = GenericTrainingCase(generic_checkpoints["gpt2"], **TECHNIQUES)
        case.network.recompute_activations = recompute_activations
        torch.manual_seed(0)
        TrainingCase.accumulate_gradients(case)  # with dropout
        assert case.network.model.is_activation_checkpointing == recompute_activations
        gradients.append(case.get_gradients())
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("name", "frozen_parts"),
    [("gpt2", (".wte.", ".wpe.", ".h.0.", ".h.1.")), ("electra", ("embeddings", ".0.", ".1."))],
)
def test_fit_changes_only_the_layers_above_frozen_layers(generic_checkpoints, name, frozen_parts):
    case = GenericTrainingCase(generic_checkpoints[name])
    adapter = load_pretrained(str(generic_checkpoints[name]), seed=0)
    initial = {key: weight.clone() for key, weight in adapter.model.named_parameters()}
    settings = case.settings.model_copy(update=TECHNIQUES)
    trainer = Trainer(adapter, case.training_set, settings, 2, "cpu")
    trainer.fit(ROWS, 0, "test")
    expected = {key for key in initial if not any(part in key for part in frozen_parts)}
    assert trainer.network.get_trained_weights().keys() == expected
    changed = {k for k, v in adapter.model.named_parameters() if not torch.equal(v, initial[k])}
    assert changed == expected


def test_selected_layers_survive_saving(generic_checkpoints, tmp_path):
    checkpoint = str(generic_checkpoints["modernbert-silu"])
    full, truncated = (load_pretrained(checkpoint, 0, layers=n) for n in (None, 2))
    truncated.model.save_pretrained(tmp_path)
    loaded = load_initial_model(tmp_path)
    assert loaded.config.layer_types == [full.config.layer_types[index] for index in (0, 2)]
    full.model.model.layers.pop(1)
    for adapter in (truncated, loaded):
        torch.testing.assert_close(adapter.run_probe(), full.run_probe())
    with pytest.raises(SettingsError, match=r"layers=\[1, 2\] moves a layer"):
        load_pretrained(checkpoint, 0, layers=[1, 2])  # only layer 0 has no attention norm


@pytest.mark.parametrize(("name", "setting"), [("albert", "frozen_layers"), ("bart", "layers")])
def test_layer_setting_without_a_layer_list_raises(generic_checkpoints, name, setting):
    settings = EncoderSettings(checkpoint=str(generic_checkpoints[name]), **{setting: 2})
    with pytest.raises(SettingsError, match=f": {setting} requires a single list of layers"):
        load_pair_tokenizer(settings, use_ids=False)


def test_tokenizer_without_special_tokens_terminates_each_field(generic_checkpoints):
    _, pair_tokenizer = tiny.load_model(generic_checkpoints["gpt2"], use_ids=False)
    row = {"query": "tent", "product_brand": "acme", "product_title": "a<|endoftext|>b"}
    [ids] = pair_tokenizer.tokenize_pairs(tiny.build_test_pairs([row])).to_lists()
    assert ids.count(pair_tokenizer.template.separator) == 3
    text = pair_tokenizer.vocabulary.load_full_tokenizer().decode(ids, skip_special_tokens=False)
    assert text == "tent<|endoftext|>acme<|endoftext|>a<|endoftext|>b<|endoftext|>"


@pytest.mark.parametrize(
    ("name", "precision"),
    [("modernbert-silu", "int8"), ("distilbert", "int8"), ("electra", "fp16"), ("gpt2", "fp16")],
)
def test_graph_matches_transformers_in_any_batch(tmp_path, caplog, name, precision):
    # Tracing time grows with the layer count. ModernBERT's second layer has a sliding window.
    architecture, config = UNSUPPORTED_OPTIONS.get(name, (name, {}))
    config = config | {"num_hidden_layers": 2 if architecture == "modernbert" else 1}
    checkpoint = tiny.save_checkpoint(tmp_path / name, architecture, **config)
    case = GenericTrainingCase(checkpoint)
    with caplog.at_level(logging.INFO, "shelfrank"):
        model = case.network.adapter, case.pair_tokenizer
        graphs.export_model(model, tmp_path, precision=precision, parity_rows=4)
    assert "exporting in fp32" in caplog.text
    metadata = json.loads((tmp_path / "graphs.json").read_text())
    assert (metadata["precision"], metadata["for_gpu"]) == ("fp32", precision == "fp16")
    assert b"site-packages" not in (tmp_path / "fold0.onnx").read_bytes()

    pairs, encoder = graphs.build_sample_pairs()[-30:], OnnxEncoder(tmp_path, "cpu")
    case.tokens = case.pair_tokenizer.tokenize_pairs(pairs).to_lists()
    expected = case.compute_reference_logits(range(len(pairs))).softmax(-1).detach()
    actual = encoder.predict(pairs)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    np.testing.assert_array_equal(encoder.predict(pairs[::3]), actual[::3])
    if metadata["for_gpu"]:  # as on a GPU: rows of all lengths in one padded batch
        tokens = case.pair_tokenizer.tokenize_pairs(pairs)
        encoder.is_on_cuda = True
        padded = encoder._run(encoder._sessions, tokens, np.arange(len(pairs)), 128, None)
        np.testing.assert_allclose(padded, expected, atol=1e-5)


def test_model_that_reads_padding_is_not_exported_for_cuda(
    generic_checkpoints, tmp_path, monkeypatch
):
    monkeypatch.setattr(exporter, "should_score_on_cuda", lambda *_, **__: True)
    with pytest.raises(SettingsError, match="padding changes the output of a 'fnet' model"):
        graphs.export_model(
            tiny.load_model(generic_checkpoints["fnet"]),
            tmp_path,
            device="cuda",
            precision="auto",
            parity_rows=4,
        )


def test_unexportable_model_raises_before_training(generic_checkpoints, tmp_path, monkeypatch):
    def fail_export(*arguments, **options):
        raise torch.onnx.OnnxExporterError("step 1 failed") from RuntimeError("cause\ndetails")

    monkeypatch.setattr(torch.onnx, "export", fail_export)
    settings = EncoderSettings(checkpoint=str(generic_checkpoints["xlnet"]))
    with pytest.raises(ModelFileError, match=r"cannot export the model type 'xlnet': cause$"):
        write_initial_model(settings, False, 0, tmp_path)
