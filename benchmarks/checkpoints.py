"""The benchmarked weights, as a transformers checkpoint and as Shelfrank model directories.

Each directory is built on first use and reused afterward.
"""

import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
import transformers

from harness import MINILM
from shelfrank.architectures.adapter import ArchitectureAdapter
from shelfrank.config.training import EncoderSettings, ExportSettings, TrainSettings
from shelfrank.core.types import Device
from shelfrank.export.exporter import export_encoder
from shelfrank.inference.saving import InputSchema, save_model
from shelfrank.stacking.model import Stacker
from shelfrank.storage.files import write_atomically
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import load_initial_model, load_pair_tokenizer, load_pretrained
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_set import TrainingSet
from workloads import load_dataset

XLM_R = "FacebookAI/xlm-roberta-base"
# model name -> hub name, or None for random weights
MODELS = {"minilm": MINILM, "xlm-roberta-base": XLM_R, "deberta-v3-base": None}
DEBERTA_V3_BASE_CONFIG: dict[str, Any] = {
    "vocab_size": 128_100,
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "num_labels": 4,
}
TRAINING_ROW_COUNT, EXPORT_ROW_COUNT = 1536, 1024
FROZEN_LAYER_COUNT = 6


def build_tiny_checkpoint(tokenizer_name: str, directory: Path) -> Path:
    """Save two narrow random layers with a real tokenizer, to measure all but the encoder."""
    if not directory.exists():
        tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_name)
        sizes = {"hidden_size": 8, "intermediate_size": 16, "num_attention_heads": 1}
        config = transformers.AutoConfig.from_pretrained(
            tokenizer_name, num_hidden_layers=2, **sizes
        )
        torch.manual_seed(0)
        with write_atomically(directory) as temporary_path:
            model = transformers.AutoModelForSequenceClassification.from_config(config)
            model.save_pretrained(temporary_path)
            tokenizer.save_pretrained(temporary_path)
    return directory


def build_checkpoint(name: str, data_directory: Path, work_directory: Path) -> Path:
    """Return the transformers checkpoint of `MODELS[name]`, with a four-class head.

    Pretrained weights are briefly fine-tuned, because an untrained head's probabilities vary too
    little to measure a correlation with them.
    """
    directory = work_directory / name / "checkpoint"
    if directory.exists():
        return directory
    with write_atomically(directory) as temporary_path:
        source = MODELS[name] or _save_random_deberta(temporary_path.with_name("random"))
        pair_tokenizer = load_pair_tokenizer(EncoderSettings(checkpoint=source), use_ids=False)
        adapter = load_pretrained(source, seed=0)
        if MODELS[name]:
            pairs = load_dataset(data_directory).train.tail(TRAINING_ROW_COUNT)
            _fine_tune_model(adapter, pair_tokenizer, pairs)
        else:
            adapter.classifier.weight.data.normal_(std=0.1)
        adapter.model.save_pretrained(temporary_path)
        pair_tokenizer.save(temporary_path)
        _write_tokenizer_config(temporary_path, source)
    return directory


def build_shelfrank_model(
    name: str,
    precision: Literal["auto", "int8", "fp16", "fp32"],
    device: Device,
    data_directory: Path,
    work_directory: Path,
) -> Path:
    """Return a model directory with one encoder, which passed the parity gate, and no stacker."""
    checkpoint = build_checkpoint(name, data_directory, work_directory)
    directory = work_directory / name / f"shelfrank-{precision}"
    if directory.exists():
        return directory
    pair_tokenizer = PairTokenizer.load(checkpoint)
    # The last rows calibrate the graph, because the first rows are the timed ones.
    pairs = load_dataset(data_directory).train.tail(EXPORT_ROW_COUNT)
    with write_atomically(directory) as temporary_path:
        encoder_directory = temporary_path.with_name("encoder")
        encoder_directory.mkdir()
        export_encoder(
            load_initial_model(checkpoint),
            pair_tokenizer,
            [None],
            lambda rows: pair_tokenizer.tokenize_pairs(pairs.iloc[rows]),
            EncoderSettings(checkpoint=str(checkpoint)),
            ExportSettings(precision=precision),
            device,
            encoder_directory,
        )
        schema = InputSchema(locales=[], headers={}, product_fields=[])
        save_model(temporary_path, [encoder_directory], Stacker(), schema)
    return directory


def read_separator_token(checkpoint: Path) -> str:
    """Return the token that separates product fields, for a result of `build_checkpoint`."""
    pair_tokenizer = PairTokenizer.load(checkpoint)
    tokenizer = pair_tokenizer.vocabulary.load_full_tokenizer()
    token = tokenizer.id_to_token(pair_tokenizer.template.separator)
    assert token is not None
    return token


def _fine_tune_model(
    adapter: ArchitectureAdapter, pair_tokenizer: PairTokenizer, pairs: pd.DataFrame
) -> None:
    training_set = TrainingSet.from_pairs(pairs, pair_tokenizer, pairs["label"].to_numpy())
    settings = TrainSettings(epochs=1, batch_size=16)
    trainer = Trainer(adapter, training_set, settings, FROZEN_LAYER_COUNT, "auto", use_cache=False)
    trainer.fit(np.arange(len(pairs)), 0, "fine-tuning")
    trainer.release()


def _save_random_deberta(directory: Path) -> str:
    """Save DeBERTaV3-base's configuration, with XLM-R's most frequent pieces as the vocabulary."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(XLM_R).backend_tokenizer
    pieces = [tuple(piece) for piece in json.loads(tokenizer.to_str())["model"]["vocab"][4:-1]]
    characters = [piece for piece in pieces if len(piece[0]) == 1]
    pieces = list(dict.fromkeys(characters + pieces))[:127_990]
    special_tokens = [(token, 0.0) for token in ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]")]
    transformers.DebertaV2Tokenizer(vocab=special_tokens + pieces).save_pretrained(directory)
    torch.manual_seed(0)
    config = transformers.DebertaV2Config(**DEBERTA_V3_BASE_CONFIG)
    transformers.DebertaV2ForSequenceClassification(config).save_pretrained(directory)
    return str(directory)


def _write_tokenizer_config(directory: Path, source: str) -> None:
    """Write the tokenizer configuration of `source` in a form that transformers 4 also reads."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    token_names = ("cls_token", "sep_token", "pad_token", "unk_token")
    config = {name: getattr(tokenizer, name) for name in token_names} | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
    }
    (directory / "tokenizer_config.json").write_text(json.dumps(config))
