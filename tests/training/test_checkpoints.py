import json

import pytest
import torch
from transformers import AutoConfig

import tiny
from shelfrank.config.training import EncoderSettings
from shelfrank.core.errors import ModelFileError, SettingsError
from shelfrank.training.checkpoints import (
    load_pair_tokenizer,
    load_pretrained,
    select_layer_indices,
)


def test_float16_checkpoint_loads_as_float32(tmp_path):
    adapter, _ = tiny.load_model(tiny.save_checkpoint(tmp_path, "deberta-v2"))
    adapter.model.half().save_pretrained(tmp_path)
    assert load_pretrained(str(tmp_path), seed=0).model.dtype == torch.float32


@pytest.mark.parametrize(
    ("config", "settings", "error", "message"),
    [
        ({"position_embedding_type": "relative_key"}, {}, ModelFileError, "does not implement"),
        ({"max_position_embeddings": 64}, {}, SettingsError, "max_length 128 is too long"),
        ({}, {"frozen_layers": 3}, SettingsError, "has 3 layers"),
        ({}, {"checkpoint": "/no/such/directory"}, ModelFileError, "encoders.NAME.checkpoint"),
    ],
)
def test_unusable_checkpoint_error_names_the_cause(tmp_path, config, settings, error, message):
    directory = str(tiny.save_checkpoint(tmp_path, "bert", **config))
    with pytest.raises(error, match=message):
        load_pair_tokenizer(EncoderSettings(**{"checkpoint": directory} | settings), use_ids=False)


def test_download_error_includes_its_root_cause(monkeypatch):
    def fail_download(*arguments, **options):
        cache_error = LookupError("not in the local cache")
        cache_error.__cause__ = ConnectionError("certificate verify failed")
        raise OSError("could not connect\nsee the documentation") from cache_error

    monkeypatch.setattr(AutoConfig, "from_pretrained", fail_download)
    message = "could not connect; root cause: ConnectionError: certificate verify failed"
    with pytest.raises(ModelFileError, match=message):
        load_pair_tokenizer(EncoderSettings(checkpoint="owner/model"), use_ids=False)


@pytest.mark.parametrize(("layers", "expected"), [(2, [0, 2]), ([2, 1], [1, 2])])
def test_truncated_model_has_the_selected_layers(checkpoint, layers, expected):
    full, truncated = (load_pretrained(str(checkpoint), 0, layers=n).layers for n in (None, layers))
    biases = [layer.key.bias.tolist() for layer in truncated]
    assert biases == [full[index].key.bias.tolist() for index in expected]


def test_layer_count_drops_middle_layers():
    assert select_layer_indices("a", 12, 7) == [0, 1, 2, 3, 4, 10, 11]
    assert select_layer_indices("a", 12, 1) == [11]
    assert select_layer_indices("a", 12, 12) == select_layer_indices("a", 12, None) == [*range(12)]
    with pytest.raises(SettingsError, match="only 12 layers"):
        select_layer_indices("a", 12, [0, 12])


def test_code_named_by_a_checkpoint_is_not_loaded(tmp_path):
    config_path = tiny.save_checkpoint(tmp_path, "distilbert") / "config.json"
    (tmp_path / "custom.py").write_text("raise AssertionError('the module was imported')")
    auto_map = dict.fromkeys(["AutoConfig", "AutoModelForSequenceClassification"], "custom.Model")
    config = json.loads(config_path.read_text()) | {"auto_map": auto_map}
    # Like a kernel on the hub, this implementation is not part of transformers.
    config_path.write_text(json.dumps(config | {"attn_implementation": "flash_attention_2"}))
    adapter, _ = tiny.load_model(tmp_path)
    assert type(adapter.model).__name__ == "DistilBertForSequenceClassification"

    config_path.write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(ModelFileError, match="custom code"):
        load_pretrained(str(tmp_path), seed=0)
