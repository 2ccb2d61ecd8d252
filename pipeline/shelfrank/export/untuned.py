"""Exporting a pretrained reranker as a four-label encoder, without training."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from msgspec import structs
from torch import nn
from transformers import AutoConfig, AutoTokenizer

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.architectures.generic import GenericAdapter
from shelfrank.architectures.registry import create_adapter
from shelfrank.config.training import EncoderSettings, ExportSettings
from shelfrank.core.errors import ModelFileError, format_sample_values
from shelfrank.core.types import Device, Precision
from shelfrank.datasets.labels import LABEL_NAMES
from shelfrank.export.english_text import ENGLISH_PRODUCTS
from shelfrank.export.exporter import export_encoder
from shelfrank.export.parity import check_parity
from shelfrank.export.varied_text import build_varied_pairs
from shelfrank.storage.records import read_record
from shelfrank.storage.schemas.encoder import ParityRecord
from shelfrank.storage.schemas.text_layout import TEXT_LAYOUT_FILE, TextLayoutRecord
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.head_transfer import match_labels

MIN_TOKEN_LIMIT, MAX_TOKEN_LIMIT = 32, 512  # the range of `max_length`
SAMPLE_TOKEN_COUNT = 64  # the approximate length of the long English sample rows
EXCLUDED_LOGIT = -10_000.0  # its probability is exactly 0
MAX_RELATIVE_LOGIT_ERROR = 0.05  # the standard deviation of the errors over that of the logits


def export_untuned_encoder(
    checkpoint: str, precision: Precision, device: Device, output_directory: Path
) -> bool:
    """Write the graphs of `checkpoint`, and return whether it outputs one score.

    Raises:
        ModelFileError: The checkpoint cannot be loaded, or has no trained head with one score or
            the four labels.
        TrainingError: The fp32 graph fails the parity gate.
    """
    adapter = _load_trained_classifier(checkpoint)
    if has_one_score := adapter.classifier.out_features == 1:
        adapter = _expand_classifier(adapter)
    pair_tokenizer = _load_tokenizer(checkpoint, adapter)
    pairs = build_varied_pairs(ENGLISH_PRODUCTS, SAMPLE_TOKEN_COUNT)
    # Calibration reads the first half of the rows, and the parity gate the second.
    row_count = len(pairs) // 2
    export_encoder(
        adapter,
        pair_tokenizer,
        [None],
        lambda rows: pair_tokenizer.tokenize_pairs(pairs.iloc[rows]),
        EncoderSettings(checkpoint=checkpoint),
        ExportSettings(precision=precision, calibration_rows=row_count, parity_rows=row_count),
        device,
        output_directory,
        parity_check=check_logit_parity if has_one_score else check_parity,
    )
    return has_one_score


def check_logit_parity(
    precision: Precision, expected: np.ndarray, actual: np.ndarray, limits: ExportSettings
) -> ParityRecord:
    """Also compare the logits, whose errors a saturated sigmoid hides although they reorder."""
    record = check_parity(precision, expected, actual, limits)
    if record.failure or precision == "fp32":
        return record
    expected_logits, actual_logits = (
        np.log(values[:, 0]) - np.log(values[:, -1]) for values in (expected, actual)
    )
    error = np.std(actual_logits - expected_logits)
    limit = MAX_RELATIVE_LOGIT_ERROR * np.std(expected_logits)
    if error <= limit:
        return record
    failure = f"the standard deviation of the logits' errors is {error:.2g} (limit {limit:.2g})"
    return structs.replace(record, failure=failure)


def _load_trained_classifier(checkpoint: str) -> ArchitectureAdapter:
    """Load `checkpoint` with its own head: one score, or the four labels in Shelfrank's order."""
    try:
        config = AutoConfig.from_pretrained(checkpoint, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise ModelFileError(f"cannot load '{checkpoint}': {reason}") from error
    labels = list(config.id2label.values())
    advice = "to fine-tune it on judged pairs, set encoders.NAME.checkpoint to it"
    if len(labels) == 1 or match_labels(config.id2label, LABEL_NAMES):
        try:
            adapter = load_pretrained(checkpoint, 0, labels if len(labels) == 1 else LABEL_NAMES)
        except ModelFileError as error:  # its advice names the settings of a training run
            raise ModelFileError(str(error).partition("; for a model on disk")[0]) from error
        if adapter.classifier.weight.any():  # it is zero if the checkpoint lacks a head weight
            return adapter
    elif any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
        raise ModelFileError(
            f"{checkpoint}: expected a reranker with one score or the labels "
            f"{', '.join(LABEL_NAMES)}, got the labels {format_sample_values(labels, 4)}; {advice}"
        )
    raise ModelFileError(f"{checkpoint}: has no trained head, so it cannot score pairs; {advice}")


@torch.no_grad()
def _expand_classifier(adapter: ArchitectureAdapter) -> ArchitectureAdapter:
    """Return a model whose logits are (score, EXCLUDED_LOGIT, EXCLUDED_LOGIT, 0)."""
    model, scorer = adapter.model, adapter.classifier
    classifier = nn.Linear(scorer.in_features, len(LABEL_NAMES))
    classifier.weight.zero_()[0] = scorer.weight[0]
    classifier.bias.zero_()[0] = 0 if scorer.bias is None else scorer.bias[0]
    model.set_submodule(adapter.head_paths.classifier, classifier)
    model.config.id2label = dict(enumerate(LABEL_NAMES))
    model.config.label2id = {name: index for index, name in enumerate(LABEL_NAMES)}
    expanded = create_adapter(model)
    if isinstance(expanded, GenericAdapter):
        _ = expanded.supports_padding  # cached first: its tolerance scales with the largest logit
    classifier.bias[1:-1] = EXCLUDED_LOGIT
    return expanded


def _load_tokenizer(checkpoint: str, adapter: ArchitectureAdapter) -> PairTokenizer:
    """Use the checkpoint's own token limit. Only an export of a run may read product ids."""
    layout_path = Path(checkpoint, TEXT_LAYOUT_FILE)
    use_ids = layout_path.is_file() and read_record(layout_path, TextLayoutRecord).use_ids
    settings = EncoderSettings(checkpoint=checkpoint, max_length=MIN_TOKEN_LIMIT)
    pair_tokenizer = load_pair_tokenizer(settings, use_ids)
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False)
    position_count = adapter.count_positions(adapter.config) or MAX_TOKEN_LIMIT
    max_length = int(min(MAX_TOKEN_LIMIT, tokenizer.model_max_length, position_count))
    return replace(pair_tokenizer, max_length=max_length)
