import numpy as np
import pytest
import torch

import tiny
from shelfrank.architectures import packed, packing
from shelfrank.architectures.modernbert import ModernBertAdapter
from shelfrank.core.errors import SettingsError
from shelfrank.training.checkpoints import load_initial_model, load_pretrained
from shelfrank.training.trainer import Trainer
from training_reference import ROWS, TrainingCase


@pytest.fixture(scope="module", params=tiny.MODERNBERT_VARIANTS)
def variant(request, tmp_path_factory):
    config = tiny.MODERNBERT_VARIANTS[request.param]
    return tiny.save_checkpoint(tmp_path_factory.mktemp("variant"), "modernbert", **config)


@pytest.fixture(scope="module")
def modernbert(tmp_path_factory):
    return tiny.save_checkpoint(tmp_path_factory.mktemp("modernbert"), "modernbert")


def test_forward_matches_transformers(variant):
    case = TrainingCase(variant, frozen_layers=2)
    assert isinstance(case.network.adapter, ModernBertAdapter)
    expected = case.compute_reference_logits(ROWS)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=2e-5, rtol=0)
    case.network.cache_frozen_layers()  # in float16
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("for_gpu", [False, True])
def test_gradients_match_transformers(variant, for_gpu, monkeypatch):
    # The GPU layout pads short rows by more than the attention window.
    monkeypatch.setattr(
        packed,
        "compute_layout",
        lambda *arguments, **_: packing.compute_layout(*arguments, for_gpu),
    )
    case = TrainingCase(variant, batch_size=12, fgm=True, hard_samples=True)
    case.trainer.accumulator.mini_batches_per_pass = 2
    case.accumulate_gradients()
    expected = case.compute_reference_gradients()
    torch.testing.assert_close(case.get_gradients(), expected, atol=5e-5, rtol=1e-3)


def test_frozen_cache_holds_activations_beyond_float16(tmp_path):
    case = TrainingCase(tiny.save_checkpoint(tmp_path, "modernbert", mlp_bias=True), 2)
    for model in (case.network.model, case.reference):
        model.model.layers[0].mlp.Wo.bias.data[0] = 200_000
    case.network.cache_frozen_layers()
    expected = case.compute_reference_logits(ROWS)
    torch.testing.assert_close(case.trainer.compute_logits(ROWS), expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize(
    ("config", "added_probability"),
    [({}, 0.1), *(({f"{name}_dropout": 0.2}, 0) for name in ("attention", "mlp", "classifier"))],
)
def test_rdrop_passes_differ_after_cached_layers(tmp_path, config, added_probability):
    case = TrainingCase(tiny.save_checkpoint(tmp_path, "modernbert", **config), 1, rdrop=True)
    assert case.network.adapter.added_dropout_probability == added_probability
    case.network.cache_frozen_layers()
    for is_training in (True, False):
        case.network.train(is_training)
        first, second = case.trainer.compute_logits(np.tile(ROWS, 2)).chunk(2)
        assert ((first - second).abs().amax(1) > 1e-4).tolist() == [is_training] * len(ROWS)


def test_bfloat16_autocast_matches_transformers(modernbert):
    case = TrainingCase(modernbert)
    with torch.autocast("cpu", torch.bfloat16):
        logits = case.trainer.compute_logits(ROWS)
    torch.testing.assert_close(logits, case.compute_reference_logits(ROWS), atol=0.1, rtol=0)


def test_fit_changes_only_the_layers_above_frozen_layers(modernbert):
    case = TrainingCase(modernbert, fgm=True, rdrop=True, hard_samples=True)
    adapter = load_pretrained(str(modernbert), seed=0)
    initial = {key: weight.clone() for key, weight in adapter.model.named_parameters()}
    trainer = Trainer(adapter, case.training_set, case.settings, 2, "cpu")
    trainer.fit(ROWS, 0, "test")
    expected = {key for key in initial if not any(p in key for p in ("embeddings", ".0.", ".1."))}
    assert trainer.network.get_trained_weights().keys() == expected
    changed = {k for k, v in adapter.model.named_parameters() if not torch.equal(v, initial[k])}
    assert changed == expected


def test_selected_layers_keep_their_attention_type(modernbert, tmp_path):
    full, truncated = (load_pretrained(str(modernbert), 0, layers=n) for n in (None, 2))
    truncated.model.save_pretrained(tmp_path)
    loaded = load_initial_model(tmp_path)
    assert [layer.attention_type for layer in loaded.layers] == [
        full.config.layer_types[index] for index in (0, 2)
    ]
    full.model.model.layers.pop(1)
    ids = torch.arange(10, 50)[None]
    torch.testing.assert_close(loaded.model.model(ids)[0], full.model.model(ids)[0])
    with pytest.raises(SettingsError, match=r"layers=\[1, 2\] moves a layer"):
        load_pretrained(str(modernbert), 0, layers=[1, 2])  # only layer 0 has no attention norm
