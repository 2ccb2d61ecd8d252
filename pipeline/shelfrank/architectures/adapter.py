"""The interface between a family of transformers classifiers and training and export.

An adapter is a view of a transformers model's own modules. The model's forward pass stays
unmodified, as the independent reference for the packed forward pass and the fused graph.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from shelfrank.architectures.packing import PackedBatch
from shelfrank.core.types import Precision
from shelfrank.graph.builder import GraphBuilder
from shelfrank.graph.quantization import ActivationRange


@dataclass(frozen=True)
class GraphOptions:
    """The target and the inputs of a fused graph."""

    precision: Precision
    for_gpu: bool  # the graph takes padded batches and uses CUDA's fused operators
    max_length: int
    has_token_types: bool  # False if every token has type 0
    activation_ranges: Mapping[nn.Module, ActivationRange]  # of the layers to compute in int8


@dataclass(frozen=True)
class HeadPaths:
    """Submodule paths of the head, which a pretrained checkpoint may lack."""

    modules: tuple[str, ...]
    classifier: str  # the linear layer that outputs the logits

    def contains_weight(self, name: str) -> bool:
        return any(name.startswith(f"{path}.") for path in self.modules)


class ArchitectureAdapter(ABC):
    """The parts of a transformers sequence classifier that training and export access."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.config = model.config
        self.layer_count = self.count_layers(model.config)
        self.word_embeddings: nn.Embedding = model.get_input_embeddings()
        self.embedding_size = self.word_embeddings.weight.shape[1]
        self.head_paths = self.find_head(model.config)
        self.classifier: nn.Linear = model.get_submodule(self.head_paths.classifier)

    @classmethod  # noqa: B027
    def complete_config(cls, config: Any) -> None:
        """Set the values that this adapter requires in `config`, before the model is built."""

    @classmethod  # noqa: B027
    def check_layer_setting(cls, config: Any, name: str) -> None:
        """Raise SettingsError for setting `name` if layers cannot be selected or frozen."""

    @classmethod
    def count_layers(cls, config: Any) -> int:
        return getattr(config.get_text_config(), "num_hidden_layers", 1)

    @classmethod
    def count_positions(cls, config: Any) -> int | None:
        """Return the maximum sequence length in tokens, or None if there is no limit."""
        count = getattr(config.get_text_config(), "max_position_embeddings", None)
        return count if count and count > 0 else None

    def list_head_parameters(self) -> list[nn.Parameter]:
        parameters = self.model.named_parameters()
        return [weight for name, weight in parameters if self.head_paths.contains_weight(name)]

    def run_model(self, ids: Tensor, token_types: Tensor | None) -> Tensor:
        """Map `ids` [rows, length] to logits [rows, classes] with transformers' forward pass."""
        return self.model(input_ids=ids, token_type_ids=token_types).logits

    @classmethod
    @abstractmethod
    def find_head(cls, config: Any) -> HeadPaths:
        """Return the location of the head in the model of `config`."""

    @classmethod
    @abstractmethod
    def select_layers(cls, model: Any, indices: Sequence[int]) -> Any:
        """Return a model with only these layers and an updated config. `model` is modified."""

    @abstractmethod
    def freeze_layers(self, count: int) -> None:
        """Freeze the lowest `count` layers (at least 1) and every parameter that they read."""


class FastPathAdapter(ArchitectureAdapter):
    """One family's packed forward pass and fused graph. Register subclasses in `registry.py`."""

    # Submodule paths of the head: the layer before the classifier, and the classifier.
    pooler_path: ClassVar[str]
    classifier_path: ClassVar[str]
    # A power of two that multiplies a layer's output wherever it is stored in float16.
    float16_scale: ClassVar[float] = 1.0

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.hidden_size: int = model.config.hidden_size
        self.pooler = model.get_submodule(self.pooler_path)

    @classmethod
    def find_head(cls, config: Any) -> HeadPaths:
        return HeadPaths((cls.pooler_path, cls.classifier_path), cls.classifier_path)

    @classmethod
    def get_required_options(cls, config: Any) -> dict[str, tuple[object, object]]:
        """Return {config attribute: (its value if absent, the only supported value)}."""
        return {}

    @classmethod
    def describe_unsupported_option(cls, config: Any) -> str | None:
        """Describe an option of `config` that this fast path does not implement, if any."""
        for name, (default, supported) in cls.get_required_options(config).items():
            if (value := getattr(config, name, default)) != supported:
                return f"the fast path requires {name}={supported!r}, got {value!r}"
        return None

    def configure_dropout(self, requires_dropout: bool) -> None:
        """With `requires_dropout`, add dropout if the family's checkpoints usually have none."""

    @abstractmethod
    def embed_tokens(self, word_vectors: Tensor, batch: PackedBatch, use_dropout: bool) -> Tensor:
        """Map the word embeddings [tokens, hidden] to the first layer's input [tokens, hidden]."""

    @abstractmethod
    def run_layer(
        self, index: int, hidden: Tensor, batch: PackedBatch, use_dropout: bool
    ) -> Tensor:
        """Map [tokens, hidden] to [tokens, hidden], or in the last layer to the head's input."""

    @abstractmethod
    def compute_logits(self, hidden: Tensor, use_dropout: bool) -> Tensor:
        """Map the last layer's output to logits [rows, classes], with rows in block order."""

    @abstractmethod
    def list_quantized_layers(self) -> list[nn.Linear]:
        """Return the linear layers whose input ranges an int8 graph requires."""

    @abstractmethod
    def build_graph(self, builder: GraphBuilder, layers: range, options: GraphOptions) -> None:
        """Write `layers` as a complete graph.

        The graph embeds `input_ids` if `layers` starts at 0, and otherwise has the input `hidden`.
        Its output is `logits` if `layers` includes the last layer, and otherwise `hidden`.
        """
