"""Writing a trained encoder as a checkpoint that transformers and sentence-transformers load."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing
from torch import nn

from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.core.numerics import fit_softmax_regression
from shelfrank.storage.files import write_json
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.vocabulary import FULL_TOKENIZER_FILE

# These override sentence-transformers' activation, and describe the head that training replaced.
ACTIVATION_KEYS = ("sbert_ce_default_activation_function", "sentence_transformers")
SCORE_LABEL = "relevance"
MAX_FIT_ROWS = 200_000
SCORE_PENALTY = 1e-3
MIN_LOGIT_STD = 1e-6


def build_tokenizer(pair_tokenizer: PairTokenizer, padding_id: int) -> Tokenizer:
    """Return a tokenizer that adds the special tokens of the template, even if the original, like
    GPT-2's, adds none."""
    tokenizer = Tokenizer.from_str(pair_tokenizer.vocabulary.load_full_tokenizer().to_str())
    template, segment = pair_tokenizer.template, pair_tokenizer.template.product_segment
    special_ids = {*template.start, *template.middle, *template.end, template.separator, padding_id}
    tokens = {index: tokenizer.id_to_token(index) for index in sorted(special_ids)}
    start, middle, end = (
        [tokens[index] for index in ids] for ids in (template.start, template.middle, template.end)
    )
    tokenizer.post_processor = TemplateProcessing(
        single=[*start, "$A", *end],
        pair=[*start, "$A", *middle, *(f"{token}:{segment}" for token in ("$B", *end))],
        special_tokens=[(token, index) for index, token in tokens.items()],
    )
    return tokenizer


def write_checkpoint(
    model: Any, pair_tokenizer: PairTokenizer, tokenizer: Tokenizer, directory: Path
) -> None:
    """Write `model` and `tokenizer`, which `build_tokenizer` made from `pair_tokenizer`."""
    config, template = model.config, pair_tokenizer.template
    for key in ACTIVATION_KEYS:
        if hasattr(config, key):
            delattr(config, key)
    config.problem_type = None
    model.save_pretrained(directory)
    tokenizer.save(str(directory / FULL_TOKENIZER_FILE))
    input_names = ["input_ids", "attention_mask"]
    separator_key = "bos_token" if config.is_encoder_decoder else "sep_token"
    write_json(
        directory / "tokenizer_config.json",
        {
            "tokenizer_class": "PreTrainedTokenizerFast",  # reads tokenizer.json as it is
            "model_max_length": pair_tokenizer.max_length,
            "model_input_names": input_names + ["token_type_ids"] * bool(template.product_segment),
            "padding_side": "right",
            "pad_token": tokenizer.id_to_token(get_padding_id(config)),
            separator_key: tokenizer.id_to_token(template.separator),
        },
    )
    # TEI reads its token limit here.
    write_json(
        directory / "sentence_bert_config.json", {"max_seq_length": pair_tokenizer.max_length}
    )


def get_padding_id(config: Any) -> int:
    return config.get_text_config().pad_token_id or 0


def fit_score_weights(probabilities: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Fit a logit to the expected gain, scaled to [0, 1], of `probabilities` [rows, classes].

    Returns:
        A weight for each class's logit, then a bias. The weights add up to 0, so that they apply
        equally to logits and to the logarithms of probabilities.
    """
    probabilities = probabilities[:: 1 + len(probabilities) // MAX_FIT_ROWS]
    targets = (probabilities @ gains - gains.min()) / np.ptp(gains)
    # Standardized, so that the penalty and the convergence test suit logits that barely vary.
    inputs = _build_score_inputs(probabilities)
    means, scale = inputs[:, :-1].mean(axis=0), max(inputs.std(axis=0).max(), MIN_LOGIT_STD)
    inputs[:, :-1] = (inputs[:, :-1] - means) / scale
    weights = fit_softmax_regression(
        np.stack([inputs, np.zeros_like(inputs)], axis=1),
        np.column_stack([targets, 1 - targets]),
        SCORE_PENALTY,
    )
    weights[:-1] = (weights[:-1] - weights[:-1].mean()) / scale
    weights[-1] -= weights[:-1] @ means
    return weights


def compute_score_logits(probabilities: np.ndarray, score_weights: np.ndarray) -> np.ndarray:
    """Return the one-score model's logit for the four-label model's `probabilities`."""
    return _build_score_inputs(probabilities) @ score_weights


@torch.no_grad()
def build_one_score_model(adapter: ArchitectureAdapter, score_weights: np.ndarray) -> Any:
    """Return a copy of the model whose only logit is `compute_score_logits` of its own output.

    A classifier without a bias, as in a decoder, omits the constant, which changes no ranking.
    """
    original, weights = adapter.classifier, torch.tensor(score_weights, dtype=torch.float32)
    classifier = nn.Linear(original.in_features, 1, original.bias is not None)
    classifier.weight[0] = weights[:-1] @ original.weight
    if original.bias is not None:
        classifier.bias[0] = weights[:-1] @ original.bias + weights[-1]
    # The copy shares the tensors, so it takes no memory.
    model = copy.deepcopy(adapter.model, {id(p): p for p in adapter.model.parameters()})
    model.set_submodule(adapter.head_paths.classifier, classifier)
    model.config.id2label, model.config.label2id = {0: SCORE_LABEL}, {SCORE_LABEL: 0}
    return model


def _build_score_inputs(probabilities: np.ndarray) -> np.ndarray:
    logits = np.log(probabilities.clip(np.finfo(float).tiny))
    return np.column_stack([logits - logits.mean(axis=1, keepdims=True), np.ones(len(logits))])
