import pytest
from transformers import AutoConfig

import tiny
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.registry import ADAPTERS, describe_missing_fast_path, get_adapter_class
from shelfrank.core.errors import ModelFileError


@pytest.mark.parametrize(
    ("model_type", "options", "reason"),
    [
        ("gpt2", {}, "'gpt2' has no fast path"),
        ("deberta-v2", {}, "requires pos_att_type"),
        ("bert", {"hidden_act": "relu"}, "requires hidden_act='gelu', got 'relu'"),
        ("modernbert", {"hidden_activation": "silu"}, "requires hidden_activation='gelu'"),
        ("modernbert", {"classifier_activation": "relu"}, "classifier_activation in"),
        ("modernbert", {"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "got 'linear'"),
    ],
)
def test_config_without_fast_path_selects_the_generic_adapter(model_type, options, reason):
    config = AutoConfig.for_model(model_type, **options)
    assert get_adapter_class(config, "name") is GenericAdapter
    assert reason in describe_missing_fast_path(config)


@pytest.mark.parametrize("model_type", ADAPTERS)
def test_supported_config_selects_the_fast_path(model_type):
    options = tiny.DEBERTA_V3 if model_type == "deberta-v2" else {}
    config = AutoConfig.for_model(model_type, **options)
    assert get_adapter_class(config, "name") is ADAPTERS[model_type]


def test_modernbert_ignores_position_embedding_type():
    config = AutoConfig.for_model("modernbert", position_embedding_type="sans_pos")
    assert get_adapter_class(config, "name") is ADAPTERS["modernbert"]


def test_model_type_without_sequence_classifier_raises():
    with pytest.raises(ModelFileError, match=r"name: .* no sequence classifier .* 'vit'"):
        get_adapter_class(AutoConfig.for_model("vit"), "name")
