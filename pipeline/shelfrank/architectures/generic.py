"""The adapter of any transformers sequence classifier, which runs the model's own forward pass.

Nothing here names an architecture. The head and the layers are located in the module tree, and
other properties are measured on a probe batch.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from transformers import AutoModelForSequenceClassification

from shelfrank.architectures.adapter import ArchitectureAdapter, HeadPaths
from shelfrank.core.errors import ModelFileError, SettingsError

DEFAULT_INITIALIZER_RANGE = 0.02
PROBE_ROWS, PROBE_LENGTH, PROBE_PADDING = 2, 11, 5
MAX_PADDING_ERROR = 1e-4  # relative to the largest logit


class GenericAdapter(ArchitectureAdapter):
    @classmethod
    def complete_config(cls, config: Any) -> None:
        text_config = config.get_text_config()
        text_config.use_cache = False
        # A decoder classifies at the last token that is not padding, and requires a padding id.
        if getattr(text_config, "pad_token_id", None) in (None, -1):
            text_config.pad_token_id = _get_end_token_id(text_config) or 0
        if not hasattr(config, "initializer_range"):
            config.initializer_range = DEFAULT_INITIALIZER_RANGE

    @classmethod
    def find_head(cls, config: Any) -> HeadPaths:
        model = _create_meta_model(config)
        base_name = model.base_model_prefix
        paths = [name for name, _ in model.named_children() if name != base_name]
        base_names = (name for name, _ in model.base_model.named_children())
        candidates = [
            name
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear)
            and module.out_features == config.num_labels
            and name.partition(".")[0] in paths
        ]
        if not candidates:
            raise ModelFileError(
                f"{config.name_or_path}: {type(model).__name__} has no linear layer with "
                f"{config.num_labels} outputs after its base model"
            )
        paths += [f"{base_name}.{name}" for name in base_names if name.startswith("pooler")]
        return HeadPaths(tuple(paths), candidates[-1])

    @classmethod
    def check_layer_setting(cls, config: Any, name: str) -> None:
        if _find_layer_list(_create_meta_model(config)) is None:
            raise SettingsError(
                f"{config.name_or_path}: {name} requires a single list of layers, which a "
                f"'{config.model_type}' model does not have; set frozen_layers to 0 and layers to "
                "null"
            )

    @classmethod
    def select_layers(cls, model: Any, indices: Sequence[int]) -> Any:
        """Build a new model, because a layer's constructor may depend on its index."""
        path, config = _find_layer_list(model), copy.deepcopy(model.config)
        text_config = config.get_text_config()
        for name, values in text_config.to_dict().items():
            is_per_layer = isinstance(values, list) and len(values) == text_config.num_hidden_layers
            if is_per_layer and ("layer" in name or "window" in name):
                setattr(text_config, name, [values[index] for index in indices])
        text_config.num_hidden_layers = len(indices)
        layers = model.get_submodule(path)
        model.set_submodule(path, nn.ModuleList(layers[index] for index in indices))
        try:
            truncated = type(model)(config)
            truncated.load_state_dict(model.state_dict())
        except (RuntimeError, ValueError) as error:
            reason = " ".join(str(error).split())[:200]
            raise SettingsError(
                f"{config.name_or_path}: layers={list(indices)} moves a layer to an index that "
                f"requires other weights; select other layers ({reason})"
            ) from error
        return truncated.eval()

    def freeze_layers(self, count: int) -> None:
        self.check_layer_setting(self.config, "frozen_layers")
        layers = self.model.get_submodule(_find_layer_list(self.model))
        outputs: list[Any] = []
        parameters = list(self.model.requires_grad_(True).parameters())
        with (
            layers[count - 1].register_forward_hook(lambda *call: outputs.append(call[-1])),
            torch.enable_grad(),
        ):
            self.run_probe()
            hidden = outputs[0] if isinstance(outputs[0], Tensor) else outputs[0][0]
            gradients = torch.autograd.grad(hidden.sum(), parameters, allow_unused=True)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(gradient is None)
        layers[:count].requires_grad_(False)  # including experts that the probe did not reach

    def run_model(
        self, ids: Tensor, token_types: Tensor | None, is_token: Tensor | None = None
    ) -> Tensor:
        """`is_token` [rows, length] is False at padding, whose `ids` may have any value."""
        return self.model(**self._build_inputs(ids, token_types, is_token)).logits

    def run_probe(self, padding_length: int = 0, use_dropout: bool = False) -> Tensor:
        """Return the logits of fixed rows under a fixed classifier, which may itself be zero."""
        generator, device = torch.Generator().manual_seed(0), self.model.device
        vocabulary_size = len(self.word_embeddings.weight)
        ids = vocabulary_size // 2 + torch.arange(PROBE_ROWS * PROBE_LENGTH).view(PROBE_ROWS, -1)
        if (end_id := _get_end_token_id(self.config.get_text_config())) is not None:
            ids[:, -1] = end_id  # an encoder-decoder classifies at this token
        ids = nn.functional.pad(ids.clamp(max=vocabulary_size - 1), (0, padding_length))
        is_token = (torch.arange(ids.shape[1]) < PROBE_LENGTH).expand_as(ids)
        weight = torch.randn(self.classifier.weight.shape, generator=generator)
        weights = {f"{self.head_paths.classifier}.weight": weight.to(device)}
        inputs = self._build_inputs(ids.to(device), None, is_token.to(device))
        try:
            return functional_call(self.model.train(use_dropout), weights, (), inputs).logits
        finally:
            self.model.eval()

    @cached_property
    def supports_padding(self) -> bool:
        """Whether masked padding leaves the logits unchanged. In FNet and XLNet it does not."""
        with torch.no_grad():
            expected, actual = self.run_probe(), self.run_probe(PROBE_PADDING)
        return bool((actual - expected).abs().max() <= MAX_PADDING_ERROR * expected.abs().max())

    def _build_inputs(
        self, ids: Tensor, token_types: Tensor | None, is_token: Tensor | None
    ) -> dict[str, Tensor]:
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if is_token is not None:
            inputs["input_ids"] = ids.where(is_token, self.config.get_text_config().pad_token_id)
            inputs["attention_mask"] = is_token.long()
        return inputs if token_types is None else inputs | {"token_type_ids": token_types}


def _get_end_token_id(text_config: Any) -> int | None:
    end_id = getattr(text_config, "eos_token_id", None)
    return end_id[0] if isinstance(end_id, list) else end_id


def _create_meta_model(config: Any) -> Any:
    """Return the module tree of `config`, without allocating weights."""
    with torch.device("meta"):
        return AutoModelForSequenceClassification.from_config(
            copy.deepcopy(config), trust_remote_code=False, attn_implementation="eager"
        )


def _find_layer_list(model: Any) -> str | None:
    """Return the path of the outermost list with one module per layer, if it is unique."""
    layer_count = GenericAdapter.count_layers(model.config)
    paths = [
        name
        for name, module in model.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == layer_count
    ]
    is_unique = paths and all(path.startswith(f"{paths[0]}.") for path in paths[1:])
    return paths[0] if is_unique and not model.config.is_encoder_decoder else None
