"""Loading pretrained checkpoints, and saving the initial and trained weights of the folds."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.generic_graph import trace_model
from shelfrank.architectures.registry import (
    create_adapter,
    describe_missing_fast_path,
    get_adapter_class,
)
from shelfrank.config.training import EncoderSettings, StudentSettings
from shelfrank.core.errors import ModelFileError, SettingsError
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import LABEL_NAMES
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.template import PairTemplate
from shelfrank.tokenization.vocabulary import FULL_TOKENIZER_FILE, Vocabulary
from shelfrank.training.head_transfer import is_transferred_classifier, replace_classifier


def load_pair_tokenizer(settings: StudentSettings, use_ids: bool) -> PairTokenizer:
    """Load the tokenizer of `settings.checkpoint`, and validate `settings` against its config.

    Raises:
        ModelFileError: The checkpoint is unavailable or unsupported.
        SettingsError: `layers`, `frozen_layers` or `max_length` exceeds the model's size, or the
            model's layers cannot be selected or frozen.
    """
    checkpoint = settings.checkpoint
    config = _load_config(checkpoint)
    adapter_class = get_adapter_class(config, checkpoint)
    with _translate_load_errors(checkpoint):
        tokenizer = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False)
    for name in ("layers", "frozen_layers"):
        if getattr(settings, name):
            adapter_class.check_layer_setting(config, name)
    layer_count = adapter_class.count_layers(config)
    layer_count = len(select_layer_indices(checkpoint, layer_count, settings.layers))
    if settings.frozen_layers >= layer_count:
        raise SettingsError(
            f"{checkpoint} has {layer_count} layers: frozen_layers must be less than that, "
            f"got {settings.frozen_layers}"
        )
    position_count = adapter_class.count_positions(config)
    if position_count and settings.token_limit > position_count:
        raise SettingsError(
            f"{checkpoint} has {position_count} positions: "
            f"max_length {settings.token_limit} is too long"
        )
    # Without tokenizer files, transformers silently builds a vocabulary of special tokens.
    if len(tokenizer) <= 2 * len(tokenizer.all_special_ids):
        raise ModelFileError(f"{checkpoint}: has no tokenizer files")
    template = _create_template(tokenizer, config, checkpoint)
    vocabulary = Vocabulary(tokenizer.backend_tokenizer)
    return PairTokenizer(vocabulary, template, settings.token_limit, use_ids)


def select_layer_indices(
    checkpoint: str, layer_count: int, requested: int | list[int] | None
) -> list[int]:
    """Resolve the `layers` setting.

    A count takes a third of its layers from the top, because the head was trained on their output.
    """
    requested = requested or layer_count
    required_count = max(requested) + 1 if isinstance(requested, list) else requested
    if required_count > layer_count:
        raise SettingsError(f"{checkpoint} has only {layer_count} layers, got layers={requested}")
    if isinstance(requested, list):
        return sorted(set(requested))
    top_count = max(1, round(requested / 3))
    return [*range(requested - top_count), *range(layer_count - top_count, layer_count)]


def load_pretrained(
    checkpoint: str,
    seed: int,
    classes: Sequence[str] = LABEL_NAMES,
    layers: int | list[int] | None = None,
) -> ArchitectureAdapter:
    """Load `checkpoint` with a classifier for `classes`; see `replace_classifier`.

    Raises:
        ModelFileError: The checkpoint is unavailable or unsupported, or lacks encoder weights.
        SettingsError: `layers` exceeds the model's layer count.
    """
    torch.manual_seed(seed)
    model, missing_keys = _load_classifier(checkpoint)
    adapter_class = get_adapter_class(model.config, checkpoint)
    head = adapter_class.find_head(model.config)
    if encoder_keys := sorted(key for key in missing_keys if not head.contains_weight(key)):
        raise ModelFileError(
            f"{checkpoint}: lacks {len(encoder_keys)} weights, such as {encoder_keys[0]}"
        )
    if reason := describe_missing_fast_path(model.config):
        logger.info("%s: using the generic adapter, because %s", checkpoint, reason)
    if layers:
        adapter_class.check_layer_setting(model.config, "layers")
        indices = select_layer_indices(checkpoint, adapter_class.count_layers(model.config), layers)
        model = adapter_class.select_layers(model, indices)
    replace_classifier(model, head.classifier, classes, is_trained=not missing_keys)
    adapter = adapter_class(model)
    if is_transferred_classifier(adapter.classifier.weight):
        logger.info("%s: its labels match, so training starts from its classifier", checkpoint)
    return adapter


def write_initial_model(
    settings: EncoderSettings, use_ids: bool, seed: int, directory: Path
) -> None:
    """Save the folds' initial model and tokenizer, which isolates a run from changes on the hub."""
    pair_tokenizer = load_pair_tokenizer(settings, use_ids)
    pair_tokenizer.save(directory)
    adapter = load_pretrained(settings.checkpoint, seed, layers=settings.layers)
    if isinstance(adapter, GenericAdapter):  # fail before training if it cannot be exported
        trace_model(adapter, pair_tokenizer, is_padded=False)
    adapter.model.save_pretrained(directory)


def load_initial_model(directory: Path) -> ArchitectureAdapter:
    """Load the model that `write_initial_model` saved."""
    return create_adapter(_load_classifier(str(directory))[0])


def hash_pretrained_model(initial_model_directory: Path) -> str:
    """Hash the tokenizer and the weights, except a new head, whose random values vary by CPU."""
    digest = hashlib.sha256((initial_model_directory / FULL_TOKENIZER_FILE).read_bytes())
    adapter = load_initial_model(initial_model_directory)
    is_transferred = is_transferred_classifier(adapter.classifier.weight)
    for name, weight in sorted(adapter.model.named_parameters()):
        if is_transferred or not adapter.head_paths.contains_weight(name):
            digest.update(weight.detach().contiguous().numpy())
    return digest.hexdigest()


def save_fold(
    weights: dict[str, torch.Tensor],
    losses: list[float],
    origin: str,
    path: Path,
    validation_losses: Sequence[Sequence[float]] = (),
) -> None:
    """Save a fold. `origin` is a machine-independent digest of the inputs of its training."""
    metadata = {"losses": json.dumps([round(loss, 4) for loss in losses]), "origin": origin}
    metadata["validation_losses"] = json.dumps(validation_losses)
    save_file({name: weight.cpu() for name, weight in weights.items()}, path, metadata)


def read_fold_losses(path: Path) -> list[float]:
    """Return the loss of each optimizer step of a saved fold."""
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["losses"])


def read_fold_validation_losses(path: Path) -> list[tuple[int, float]]:
    """Return (optimizer step, cross-entropy) on a sample of a saved fold's held-out rows."""
    with safe_open(path, "pt") as file:
        records = json.loads(file.metadata().get("validation_losses", "[]"))
    return [(step, loss) for step, loss in records]


def read_fold_origin(path: Path) -> str | None:
    try:
        with safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("origin")
    except SafetensorError:
        raise ModelFileError(f"{path}: is truncated or damaged; copy it again") from None


def load_average(adapter: ArchitectureAdapter, fold_paths: Sequence[Path]) -> None:
    """Load the mean of the folds' weights, which is valid because they share initial weights."""
    sums = load_file(fold_paths[0])
    for path in fold_paths[1:]:
        for name, weight in load_file(path).items():
            sums[name] += weight
    means = {name: total / len(fold_paths) for name, total in sums.items()}
    adapter.model.load_state_dict(means, strict=False)


def load_fold(adapter: ArchitectureAdapter, path: Path) -> None:
    """Load a fold's weights into its initial model, or into another fold of that model."""
    unexpected_keys = adapter.model.load_state_dict(load_file(path), strict=False).unexpected_keys
    if unexpected_keys:
        raise ModelFileError(
            f"{path}: contains the weight {unexpected_keys[0]}, which the model does not have; "
            "delete the file to retrain the fold"
        )


def _create_template(tokenizer: Any, config: Any, checkpoint: str) -> PairTemplate:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelFileError(
            f"{checkpoint}: {type(tokenizer).__name__} is not backed by the tokenizers library, "
            "which scoring requires"
        )
    # An encoder-decoder requires the same number of end tokens in every row of a batch.
    names = ("bos", "pad") if config.is_encoder_decoder else ("sep", "eos", "bos", "pad")
    candidates = (getattr(tokenizer, f"{name}_token_id") for name in names)
    separator = next((token_id for token_id in candidates if token_id is not None), None)
    if separator is None:
        raise ModelFileError(f"{checkpoint}: its tokenizer has no {' or '.join(names)} token")
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    template = PairTemplate.from_tokenizer(backend, separator, tokenizer.pad_token_id)
    if template is None:
        raise ModelFileError(f"{checkpoint}: its tokenizer does not encode both texts of a pair")
    has_token_types = (getattr(config, "type_vocab_size", None) or 0) >= 2
    return template if has_token_types else replace(template, product_segment=0)


def _load_config(checkpoint: str) -> Any:
    with _translate_load_errors(checkpoint):
        config = AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
        get_adapter_class(config, checkpoint).complete_config(config)
    return config


def _load_classifier(checkpoint: str) -> tuple[Any, set[str]]:
    """Return the model and the names of the weights that `checkpoint` lacks."""
    config = _load_config(checkpoint)
    with _translate_load_errors(checkpoint):
        # Always float32: DeBERTaV3 is stored as float16, and gives NaN when trained in that type.
        model, report = AutoModelForSequenceClassification.from_pretrained(
            checkpoint,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            # A config can name kernels on the hub, which transformers would download and run.
            attn_implementation=None,
            experts_implementation=None,
            output_loading_info=True,
        )
    return model.eval(), set(report["missing_keys"])


@contextmanager
def _translate_load_errors(checkpoint: str) -> Iterator[None]:
    """Raise load failures as ModelFileError, and suppress the warnings about the new head."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (ImportError, OSError, ValueError, SafetensorError) as error:
        raise ModelFileError(
            f"cannot load '{checkpoint}' ({_describe_error_chain(error)}); for a model on disk, "
            "set encoders.NAME.checkpoint to its directory (for a student, "
            "distil.students.NAME.checkpoint; for titles, bert.checkpoint)"
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)


def _describe_error_chain(error: BaseException) -> str:
    """Describe `error` and its root cause, such as the TLS or HTTP error of a failed download."""
    chain = [error]
    while True:
        last = chain[-1]
        cause = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if cause is None or cause in chain:
            break
        chain.append(cause)
    summary = str(error).strip().partition("\n")[0]
    if last is error:
        return summary
    return f"{summary}; root cause: {type(last).__name__}: {' '.join(str(last).split())[:300]}"
