"""Selecting a checkpoint's adapter: its family's fast path, or the generic adapter."""

from typing import Any

from transformers import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING

from shelfrank.architectures.adapter import ArchitectureAdapter, FastPathAdapter
from shelfrank.architectures.bert import BertAdapter
from shelfrank.architectures.deberta import DebertaV3Adapter
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.generic_network import GenericCrossEncoder
from shelfrank.architectures.modernbert import ModernBertAdapter
from shelfrank.architectures.network import CrossEncoder
from shelfrank.architectures.packed import PackedCrossEncoder
from shelfrank.architectures.post_norm import PostNormAdapter
from shelfrank.architectures.roberta import RobertaAdapter
from shelfrank.architectures.token_store import TokenStore
from shelfrank.core.errors import ModelFileError

ADAPTERS: dict[str, type[FastPathAdapter]] = {
    "bert": BertAdapter,
    "deberta-v2": DebertaV3Adapter,
    "modernbert": ModernBertAdapter,
    "roberta": RobertaAdapter,
    "xlm-roberta": RobertaAdapter,
}


def get_adapter_class(config: Any, checkpoint: str) -> type[ArchitectureAdapter]:
    """Return the adapter class for `config`, or raise ModelFileError naming `checkpoint`."""
    if type(config) not in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise ModelFileError(
            f"{checkpoint}: transformers has no sequence classifier for the model type "
            f"'{config.model_type}'"
        )
    # transformers ignores these values, and would silently compute a different model.
    position_type = str(getattr(config, "position_embedding_type", "absolute"))
    is_post_norm = issubclass(ADAPTERS.get(config.model_type, GenericAdapter), PostNormAdapter)
    if position_type.startswith("relative_key") or (is_post_norm and position_type != "absolute"):
        raise ModelFileError(
            f"{checkpoint}: transformers does not implement position_embedding_type="
            f"{position_type!r} for the model type '{config.model_type}'"
        )
    return GenericAdapter if describe_missing_fast_path(config) else ADAPTERS[config.model_type]


def describe_missing_fast_path(config: Any) -> str | None:
    """Return why `config` requires the generic adapter, or None if it has a fast path."""
    if config.model_type not in ADAPTERS:
        return f"the model type '{config.model_type}' has no fast path"
    return ADAPTERS[config.model_type].describe_unsupported_option(config)


def create_adapter(model: Any) -> ArchitectureAdapter:
    """Return the adapter of a transformers sequence classifier."""
    return get_adapter_class(model.config, model.name_or_path)(model)


def create_network(
    adapter: ArchitectureAdapter, frozen_layers: int, store: TokenStore, requires_dropout: bool
) -> CrossEncoder:
    """Return the training forward pass of `adapter`. R-Drop sets `requires_dropout`."""
    if isinstance(adapter, GenericAdapter):
        return GenericCrossEncoder(adapter, frozen_layers, store, requires_dropout)
    assert isinstance(adapter, FastPathAdapter)
    adapter.configure_dropout(requires_dropout)
    return PackedCrossEncoder(adapter, frozen_layers, store)
